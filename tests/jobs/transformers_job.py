"""What `transformers` makes of configs: for each folder, its parameters, and its cache after so many tokens."""

import json
import sys

import torch
import transformers

transformers.logging.set_verbosity_error()


def built(config, **options):
    kind = transformers.AutoModelForImageTextToText if config.model_type == "gemma3" else None
    return (kind or transformers.AutoModelForCausalLM).from_config(config, **options)


def figures(folder, tokens):
    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in built(config).parameters())
    if not tokens:
        return parameters, None
    model = built(config, experts_implementation="eager")
    with torch.no_grad():
        cache = model(input_ids=torch.ones(1, tokens, dtype=torch.long), use_cache=True).past_key_values
    model.save_pretrained(f"{folder}/saved")
    return parameters, sum(layer.keys.numel() + layer.values.numel() for layer in cache.layers)


if __name__ == "__main__":
    print(json.dumps([figures(*one) for one in json.loads(sys.argv[1])]))
