ModelSpec:
  optimizer_bytes: The bytes of optimizer state for each parameter
  tensor_parallel: The GPUs that split each layer
  pipeline_parallel: The stages that split the layers
  expert_parallel: The GPUs that split a layer's experts, drawn from several replicas. Experts are split at least as finely as `tensor_parallel` says
  data_parallel: The replicas of the model, by default as few as hold all the experts
  zero_stage: "The ZeRO stage, from 0 to 3: how much of the state the replicas split between them"
ModelDescription:
  source: The path or URL of the model's files
  name: One of the named models. Other keys override its values
  tensors: What iobench found in the safetensors headers. A contract carries this in place of your files
  quantization: The quantization that a config names. It only adds a note to the result
  active_parameters: Overrides the number of parameters that one token passes through
  values_per_layer: Overrides the number of values that a token adds to each layer of a KV cache
  bytes_per_token: Overrides the bytes that a token takes in a KV cache
TensorGroup:
  name: The tensors' name, with `{layer}` and `{expert}` for the numbers
  shape: The dimensions of each
  dtype: Their type, as safetensors names it
  first_layer: The first layer that has them
  layers: The number of consecutive layers that have them
  experts: The number of experts that have one each
Shape:
  hidden_size: The width of the model. A shape of your own needs this and the next three
  ffn_size: The width of its feed-forward layers
  layers: The number of layers
  heads: The attention heads
  kv_heads: The heads for keys and values, by default `heads`
  head_size: The width of a head, by default `hidden_size` divided by `heads`
  vocabulary: The size of the vocabulary, by default 128,256
  precision: "The type of the weights and of a KV cache: `fp64`, `fp32`, `bf16`, `fp16`, `fp8` or `int8`"
  tied_embeddings: True if the output uses the input's embeddings
  experts: The routed experts of a layer
  experts_per_token: The experts that one token passes through
  expert_ffn_size: The width of each expert, by default `ffn_size`
  shared_ffn_size: The width of all shared experts together
  dense_layers: The first layers, which have no experts
  kv_latent_size: With latent attention, the width of the latent that is cached
  q_latent_size: The width of the queries' latent
  rope_size: The width of a key's rotary part, beside `head_size`
  value_size: The width of a head's values, by default `head_size`
  sliding_window: The tokens that a sliding layer looks at
  sliding_layers: The layers that have the window, by default all
  extras: "A layer's small tensors: any of `qkv-bias`, `o-bias`, `ffn-bias`, `expert-bias`, `qk-norm`, `post-norms`, `sinks` and `shared-gate`"
  vision_parameters: The parameters of an image encoder
