ModelSpec:
  optimizer_bytes: The optimizer's state for each parameter
  tensor_parallel: The GPUs that split each layer
  pipeline_parallel: The stages that split the layers
  expert_parallel: The GPUs that split a layer's experts, in place of the tensor-parallel ones if those are fewer. They come from several replicas
  data_parallel: The replicas of the model, by default as few as hold all the experts
  zero_stage: How much of the state the replicas split between them
ModelDescription:
  source: The path or URL of the model's files
  name: One of the named models. Any other key then changes it
  tensors: What iobench found in safetensors headers, as a contract carries it
  quantization: How a config says that the model is stored. It only adds a note
  active_parameters: The parameters that one token passes through, if not those of the shape
  values_per_layer: What a token leaves in each layer of a KV cache, if not what the shape says
  bytes_per_token: What a token takes in a KV cache, if not what the shape says
TensorGroup:
  name: Their name, with `{layer}` and `{expert}` for the numbers
  shape: The dimensions of each
  dtype: Their type, as safetensors names it
  first_layer: The first layer that has them
  layers: The layers that have them, from that one on
  experts: The experts that have one each
Shape:
  hidden_size: The width of the model. A shape of your own needs this and the next three
  ffn_size: The width of its feed-forward layers
  layers: The number of layers
  heads: The attention heads
  kv_heads: The heads for keys and values, by default as many
  head_size: The width of a head, by default `hidden_size` over `heads`
  vocabulary: The number of tokens that it knows, by default 128,256
  precision: "That of the weights and of a KV cache: `fp64`, `fp32`, `bf16`, `fp16`, `fp8` or `int8`"
  tied_embeddings: True if the output uses the input's embeddings
  experts: The routed experts of a layer
  experts_per_token: Those that one token passes through
  expert_ffn_size: The width of each, by default `ffn_size`
  shared_ffn_size: The width of all shared experts together
  dense_layers: The first layers, which have no experts
  kv_latent_size: With latent attention, the width of the latent that is cached
  q_latent_size: That of the queries' latent
  rope_size: The width of a key's rotary part, beside `head_size`
  value_size: The width of a head's values, by default `head_size`
  sliding_window: The tokens that a sliding layer looks at
  sliding_layers: The layers that have the window, by default all
  extras: "A layer's small tensors: any of `qkv-bias`, `o-bias`, `ffn-bias`, `expert-bias`, `qk-norm`, `post-norms`, `sinks` and `shared-gate`"
  vision_parameters: Those of a tower for images
