#!/usr/bin/env python3
"""Writes results/servers.md. It needs llama-server on the PATH, and gguf, torch and transformers in this Python."""

import json
import re
import runpy
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kernel_tables import BUILD, ROOT, table

Row = dict[str, Any]

SIZES = range(2, 9)
LENGTHS = ["as the probe", "1 to 74", "160"]
BY_SIZE = f"""
repeats = 5
[[probe]]
length = 37
max_tokens = 12
[vary]
batch_size = {list(SIZES)}
neighbours = "random"
neighbour_length = ["same", "mixed", 160]
[[engine]]
server = {{ api = "llama.cpp" }}
"""
CHANGED = {"none": "same", "tensors": "tensors", "logits": "logprobs", "tokens": "**tokens**"}
DEPTHS = list(CHANGED)


def run(scenario: str, *options: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.toml").write_text(scenario)
        command = [str(BUILD / "cobatch"), "run", "s.toml", *options, "--json", "out.json"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        if done.returncode > 1:
            sys.exit(done.stdout)
        row: Row = json.loads(Path(folder, "out.json").read_text())["results"][0]
        return row


def note(row: Row, topic: str) -> str:
    return next((n["text"] for finding in row["findings"] for n in finding["notes"] if n["topic"] == topic), "-")


def summary(row: Row) -> list[object]:
    return [
        row["verdict"],
        row["cause"] or "-",
        f"{row['cases_differing']}/{row['cases_run']}",
        row["distinct_answers"],
    ]


def by_size(row: Row, length: int) -> list[object]:
    cases = [case for case in row["cases"] if case["at"][4] == length]
    depths = [[case["depth"] for case in cases if case["at"][1] == index] for index in range(len(SIZES))]
    return [row["verdict"], LENGTHS[length], *(CHANGED[max(found, key=DEPTHS.index)] for found in depths)]


def llama_tables(folder: Path) -> tuple[list[list[object]], list[list[object]]]:
    helpers = runpy.run_path(str(ROOT / "tests/cli/llama_server.py"))
    model = helpers["make_model"](ROOT / "bench/qwen3-small.json", folder / "model.gguf")
    examples = {
        "cold against warm cache": (ROOT / "examples/servers/cache.toml").read_text(),
        "decode against prefill": (ROOT / "examples/servers/prefill.toml").read_text(),
    }
    sizes, others = [], []
    for slots in (8, 1):
        with helpers["llama_server"](model, slots) as url:
            server = "--server", url, "--api", "llama.cpp", "--wait", "120"
            row = run(BY_SIZE, *server)
            sizes += [[slots, *by_size(row, length)] for length in range(len(LENGTHS))]
            for name, scenario in examples.items():
                row = run(scenario, *server)
                others.append([name, slots, *summary(row), note(row, "size")])
    return sizes, others


def transformers_table() -> list[list[object]]:
    rows = []
    for family in ("qwen3_moe", "mixtral"):
        for dtype in ("float32", "bfloat16"):
            adapter, checkpoint = (
                ROOT / "python/cobatch/transformers_adapter.py",
                ROOT / "tests/fixtures/checkpoints" / family,
            )
            command = json.dumps([sys.executable, str(adapter), str(checkpoint), "--dtype", dtype])
            row = run(f'[vary]\nneighbours = ["random", "copies"]\n[[engine]]\ncommand = {command}\n')
            rows.append([family, dtype, *summary(row), row["depth"], note(row, "first")])
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sizes, others = llama_tables(Path(folder))
    build = subprocess.run(["llama-server", "--version"], capture_output=True, text=True, check=True).stderr
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    (ROOT / "results/servers.md").write_text(f"""# Other engines

Made by `results/servers.py` on {cpu}. These engines choose their kernels by the CPU, so other machines give other
tables.

## llama-server

conda-forge's CPU build, {re.findall(r"version: .*", build)[0]}, on one thread. The model is
`bench/qwen3-small.json` with seeded bf16 weights, whose close calls flip more tokens than a trained model's would.

What changes for a greedy probe of 37 tokens and 12 generated ones, by batch size, with the probe first and last:

{table("slots, verdict, neighbours' tokens, " + ", ".join(map(str, SIZES)), sizes)}
A verdict covers all three lengths. With one slot nothing is ever batched, so equal answers are no evidence.

The scenarios in [examples/servers](../examples/servers), with no other request:

{table("scenario, slots, verdict, cause, differ, answers, in the clearest case", others)}
## transformers

transformers {version("transformers")} on PyTorch {version("torch")} and the CPU, through the
[adapter](../docs/protocol.md), on checkpoints in `tests/fixtures`.
The batches have 2, 8 and 32 requests, of equal and of mixed lengths.

{table("checkpoint, dtype, verdict, cause, differ, answers, depth, first difference", transformers_table())}""")


if __name__ == "__main__":
    main()
