#!/usr/bin/env python3
"""Write a qwen3_moe checkpoint with seeded bf16 weights, to time loading.

Usage: make_safetensors.py CONFIG.json FOLDER    (needs numpy)
"""

import json
import math
import shutil
import sys
from pathlib import Path

import numpy as np


def list_shapes(config: dict[str, int]) -> dict[str, tuple[int, ...]]:
    hidden, head, width = config["hidden_size"], config["head_dim"], config["moe_intermediate_size"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    table = (config["vocab_size"], hidden)
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_norm": (head,),
        "self_attn.k_norm": (head,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate": (config["num_experts"], hidden),
    }
    for expert in range(config["num_experts"]):
        for name, shape in {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}.items():
            layer[f"mlp.experts.{expert}.{name}_proj"] = shape
    layers = {f"model.layers.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}
    return {"model.embed_tokens": table, "lm_head": table, "model.norm": (hidden,), **layers}


def main(config_path: str, folder: str) -> None:
    shapes = list_shapes(json.loads(Path(config_path).read_text()))
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    Path(folder).mkdir(exist_ok=True)
    shutil.copy(config_path, Path(folder, "config.json"))
    rng = np.random.default_rng(0)
    with Path(folder, "model.safetensors").open("wb") as file:
        text = json.dumps(header).encode()
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            scale = 1 if name == "model.embed_tokens" else shape[-1] ** -0.5
            values = rng.standard_normal(shape, np.float32) * scale if len(shape) > 1 else np.ones(shape, np.float32)
            file.write((values.view(np.uint32) >> 16).astype("<u2").tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
