#!/usr/bin/env python3
"""Times cobatch and its peers in turns on one model shape, and prints the ratios as Markdown.

A peer is the llama-batched-bench program of llama.cpp or of a fork of it. It needs the same model as a GGUF
file, which make_gguf.py writes.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Work:
    name: str
    batch: int
    prompt: int
    steps: int
    is_prefill: bool = False


WORKS = [
    Work("prefill, 512 tokens", 1, 512, 1, is_prefill=True),
    Work("decode, batch 32", 32, 128, 16),
    Work("decode, batch 8", 8, 128, 16),
    Work("decode, batch 1", 1, 128, 64),
]


def output_of(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, capture_output=True, text=True).stdout


def time_ours(args: argparse.Namespace, work: Work) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "bench.json")
        sizes = ["--prompt", work.prompt, "--batch", work.batch, "--max-tokens", work.steps]
        repeats = 3 if work.batch == 1 else 1
        output_of(
            args.build / "cobatch", "bench", "--model", args.config, *sizes, "--repeats", repeats, "--json", result
        )
        return dict(json.loads(result.read_text()))


def time_peer(command: str, args: argparse.Namespace, work: Work, threads: int) -> float:
    repeats = 3 if work.batch == 1 else 1
    sizes = ["-npp", work.prompt, "-ntg", work.steps, "-npl", ",".join([str(work.batch)] * repeats)]
    context = work.batch * max(256, work.prompt + work.steps + 64)
    table = output_of(*shlex.split(command), "-m", args.gguf, "-t", threads, "-tb", threads, "-c", context, *sizes)
    rows = [line.split("|") for line in table.splitlines() if re.match(r"\|\s*\d", line)]
    return statistics.median(float(row[6 if work.is_prefill else 8]) for row in rows)


def limit(config: dict[str, int], work: Work, hardware: dict[str, float]) -> float:
    """Tokens per second that the measured bandwidth and peak rate allow, if tokens choose experts evenly."""
    hidden, experts, k = config["hidden_size"], config["num_experts"], config["num_experts_per_tok"]
    heads = 2 * (config["num_attention_heads"] + config["num_key_value_heads"]) * config["head_dim"]
    dense, expert = hidden * (heads + experts), 3 * hidden * config["moe_intermediate_size"]
    head, layers = hidden * config["vocab_size"], config["num_hidden_layers"]
    rows = work.prompt if work.is_prefill else work.batch
    touched = experts * (1 - (1 - k / experts) ** rows)
    read = 2 * (layers * (dense + touched * expert) + head)
    operations = 2 * (rows * layers * (dense + k * expert) + work.batch * head)
    return float(rows / max(read / hardware["gb_per_s"], operations / hardware["gflop_per_s"]) * 1e9)


def spread(values: list[float], pattern: str) -> str:
    middle, low, high = (pattern.format(pick(values)) for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=ROOT / "bench/qwen3-4-layers.json")
    parser.add_argument("--gguf", type=Path, help="the same model, for the peers")
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="holds cobatch and bench/micro")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.peer and not args.gguf:
        parser.error("a peer needs --gguf")
    config = json.loads(args.config.read_text())

    against = [f"Against {name}" for name, _ in args.peer]
    print("| " + " | ".join(["Work", "cobatch, tokens/s", *against, "Share of the limit", "Peak memory"]) + " |")
    print("|---" * (4 + len(against)) + "|")
    machines = []
    for work in WORKS:
        rates, shares, memory = [], [], 0.0
        ratios: list[list[float]] = [[] for _ in args.peer]
        for round_number in range(args.rounds):
            print(f"{work.name}: round {round_number + 1}", file=sys.stderr)
            machines.append(json.loads(output_of(args.build / "bench/micro", "limits")))
            ours = time_ours(args, work)
            rates.append(ours["prefill_tokens_per_s" if work.is_prefill else "decode_tokens_per_s"])
            shares.append(rates[-1] / limit(config, work, machines[-1]))
            memory = max(memory, ours["peak_memory_bytes"] / (ours["weight_bytes"] + ours["cache_bytes"]))
            for own, (_, command) in zip(ratios, args.peer, strict=True):
                own.append(rates[-1] / time_peer(command, args, work, ours["threads"]))
        cells = [work.name, spread(rates, "{:.0f}"), *(spread(own, "{:.2f}x") for own in ratios)]
        print("| " + " | ".join([*cells, spread(shares, "{:.0%}"), f"{memory:.2f}x"]) + " |", flush=True)
    bandwidth, peak = (spread([row[key] for row in machines], "{:.0f}") for key in ("gb_per_s", "gflop_per_s"))
    print(f"\nLimits on {machines[0]['threads']} threads with {machines[0]['isa']}: {bandwidth} GB/s, {peak} GFLOP/s.")


if __name__ == "__main__":
    main()
