# Cold start: eight replicas stream the 15 GiB of Llama 3 8B at once
pattern: model-load
gpus: 8
model: llama3-8b
request_size: 16MiB
readers: 4
