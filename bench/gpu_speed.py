#!/usr/bin/env python3
"""Times the CUDA backend against the GPU's measured limits, cuBLAS and PyTorch, and writes Markdown.

usage: gpu_speed.py COBATCH CONFIG OUT.md, where CONFIG is a qwen3_moe config.json
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# name, batch, prompt, tokens in a timed step
WORKS = [("prefill", 1, 512, 512), *(("decode", batch, 128, batch) for batch in (1, 8, 32))]


def seconds(work: Callable[[], object], repeats: int = 20) -> float:
    work()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def measure_limits() -> tuple[float, float]:
    """Bytes read, and fp32 multiply-adds without tensor cores, per second."""
    torch.backends.cuda.matmul.allow_tf32 = False
    values, square = torch.rand(1 << 29, device="cuda"), torch.rand(8192, 8192, device="cuda")
    return 4 * values.numel() / seconds(values.sum), 8192**3 / seconds(lambda: square @ square)


def products(config: dict[str, Any], tokens: int, sampled: int) -> list[tuple[int, int, int, int, int]]:
    """A step's products as (calls, matrices, rows in all, inputs, outputs), if routing is uniform."""
    hidden, width, layers = config["hidden_size"], config["moe_intermediate_size"], config["num_hidden_layers"]
    queries, keys = (config[heads] * config["head_dim"] for heads in ("num_attention_heads", "num_key_value_heads"))
    experts, top_k = config["num_experts"], config["num_experts_per_tok"]
    used = round(experts * (1 - (1 - top_k / experts) ** tokens))
    return [
        (layers, 1, tokens, hidden, queries + 2 * keys),
        (layers, 1, tokens, queries, hidden),
        (layers, 1, tokens, hidden, experts),
        (layers, used, tokens * top_k, hidden, 2 * width),
        (layers, used, tokens * top_k, width, hidden),
        (1, 1, sampled, hidden, config["vocab_size"]),
    ]


def time_torch(shapes: list[tuple[int, int, int, int, int]]) -> float:
    def draw(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    pairs = [
        (draw(stack, round(rows / stack), inputs), draw(stack, outputs, inputs).mT)
        for calls, stack, rows, inputs, outputs in shapes
        for _ in range(calls)
    ]
    return seconds(lambda: [x @ weights for x, weights in pairs])


def main() -> None:
    cobatch, config, out = sys.argv[1:]
    bandwidth, fmas = measure_limits()
    lines = [
        f"{torch.cuda.get_device_name()}: {bandwidth / 1e12:.2f} TB/s read, {fmas / 1e12:.1f} T fp32 FMA/s.\n",
        "| Tokens/s | Limit | Invariant | Of the limit | Adaptive (cuBLAS) | PyTorch, bf16 products alone |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, batch, prompt, tokens in WORKS:
        rates = []
        for kernels in ("invariant", "adaptive"):
            with tempfile.NamedTemporaryFile() as result:
                options = f"--backend cuda --kernels {kernels} --batch {batch} --prompt {prompt} --repeats 5".split()
                subprocess.run([cobatch, "bench", "--model", config, *options, "--json", result.name], check=True)
                rates.append(json.loads(Path(result.name).read_text())[f"{name}_tokens_per_s"])
        shapes = products(json.loads(Path(config).read_text()), tokens, batch)
        read = sum(2 * calls * stack * inputs * outputs for calls, stack, _, inputs, outputs in shapes)
        multiplied = sum(calls * rows * inputs * outputs for calls, _, rows, inputs, outputs in shapes)
        limit = tokens / max(read / bandwidth, multiplied / fmas)
        lines.append(
            f"| {name}, {tokens} at once | {limit:.0f} | {rates[0]:.0f} | {rates[0] / limit:.0%} | {rates[1]:.0f} "
            f"| {tokens / time_torch(shapes):.0f} |"
        )
    Path(out).write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
