"""What users wait for: verdicts, the first token, and each command at ten times its usual size."""

import json
import random
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

from timing import BENCH, QWEN, Rig, print_table, seconds_of, spread

VERDICT = """
[model]
path = {model}
[[probe]]
length = 256
max_tokens = 8
[vary]
batch_size = [2, 4, 8]
neighbours = "random"
[[engine]]
name = "ours"
[[engine]]
name = "server"
server = {{ api = "llama.cpp" }}
"""
TINY = """
[model]
preset = "tiny"
[[probe]]
length = 32
max_tokens = 16
[vary]
batch_size = 2
position = "first"
neighbours = "random"
draws = {draws}
"""
CHECK_IN_PYTHON = """
import cobatch
cobatch.check_kernel(lambda x: x * x, op="rowwise", inputs=[{width}], arrays="numpy")
"""


def against_server(rig: Rig, checkpoint: Path, threads: int) -> list[list[str]]:
    """Our time includes loading the model. The server's does not.

    Ours runs twice in a row, since a hypervisor may take back idle memory, and be slow to supply it again.
    """
    serve = runpy.run_path(str(BENCH.parent / "tests/cli/llama_server.py"))["llama_server"]
    scenario = rig.write("verdict.toml", VERDICT.format(model=json.dumps(str(checkpoint))))
    ours = rig.cobatch, "run", scenario, "--engine", "ours"
    with serve(rig.made_by("make_gguf.py", QWEN, ".gguf"), 8, threads, rig.server) as url:
        theirs = rig.cobatch, "run", scenario, "--engine", "server", "--server", url, "--wait", 300
        seconds_of(*theirs, "--case", 1)
        rounds = [[seconds_of(*command) for command in (theirs, ours, ours)] for _ in range(rig.rounds)]

    def row(name: str, turn: int) -> list[str]:
        own, ratios = [times[turn] for times in rounds], [times[0] / times[turn] for times in rounds]
        return [name, f"{spread(own, '{:.1f}')} s, {spread(ratios, '{:.1f}x')} sooner than llama-server"]

    return [row("12 cases with 256-token prompts, after a pause", 1), row("the same at once again", 2)]


def verdicts(rig: Rig) -> None:
    checkpoint = rig.made_by("make_safetensors.py", QWEN, ".checkpoint")
    first_token = rig.cobatch, "generate", "--model", checkpoint, "--tokens", "1,2,3", "--max-tokens", 1
    loads = [seconds_of(*first_token) for _ in range(rig.rounds + 1)][1:]
    tiny = rig.write("tiny.toml", TINY.format(draws=10_000))
    rates = [10_000 / seconds_of(rig.cobatch, "run", tiny) for _ in range(rig.rounds)]
    rows = [
        ["first token of the 5.2 GB checkpoint, from the page cache", f"{spread(loads, '{:.1f}')} s"],
        ["`tiny`: a probe of 32 and 16 tokens, beside one neighbour", f"{spread(rates, '{:.0f}')} comparisons/s"],
    ]
    if rig.server:
        rows += against_server(rig, checkpoint, rig.micro("limits")[0]["threads"])
    print_table(["Work", "Result"], rows)


def growth(rig: Rig) -> None:
    def run(cases: int) -> list[object]:
        scenario = TINY.format(draws=cases) + '[[engine]]\nkernels = "adaptive"'
        return ["run", rig.write("many.toml", scenario), "--json", rig.work / f"{cases}.json"]

    def prompts(count: int) -> list[object]:
        rig.write("prompts.txt", "".join(f"question number {i}\n" for i in range(count)))
        return [
            "run",
            rig.write("prompts.toml", TINY.format(draws=1).replace("length = 32", "prompts = 'prompts.txt'")),
        ]

    def route(tokens: int) -> list[object]:
        logits = [[round(random.gauss(0, 1), 4) for _ in range(128)] for _ in range(tokens)]
        options = "--policy", "megatron", "--top-k", 8, "--factor", 1
        return ["route", rig.write("logits.json", json.dumps({"logits": logits})), *options]

    def tokenize(lines: int) -> list[object]:
        text = rig.write("text.txt", "Once upon a time, 42 experts were asked the same question.\n" * lines)
        return [
            "tokenize",
            "--model",
            BENCH.parent / "tests/fixtures/tokenizers/llama3.json",
            "--prompts",
            text,
        ]

    tiny = rig.write("hunt.toml", TINY.format(draws=1))
    kernel = "kernel", "invariant", "--op", "matmul", "--sweep", 64, "--max-rows", 256
    commands: list[tuple[str, int, Callable[[int], list[object]]]] = [
        ("`run`, cases that differ", 1000, run),
        ("`report --html`, cases", 1000, lambda n: ["report", rig.work / f"{n}.json", "--html", rig.work / "r.html"]),
        ("`run`, probes from a file", 1000, prompts),
        ("`hunt`, tokens", 200_000, lambda n: ["hunt", tiny, "--tokens", n, "--out", rig.work / "found.toml"]),
        ("`kernel`, outputs", 768, lambda n: [*kernel, "--shape", f"2048x{n}"]),
        ("`route`, tokens", 2000, route),
        ("`tokenize`, lines", 20_000, tokenize),
    ]

    def row(name: str, size: int, command: Callable[[int], list[object]], program: object = rig.cobatch) -> list[str]:
        small, large = (seconds_of(program, *command(n)) for n in (size, 10 * size))
        return [name, f"{size:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}x"]

    rows = [row(*command) for command in commands]
    rows.append(row("`check_kernel`, width", 1024, lambda n: ["-c", CHECK_IN_PYTHON.format(width=n)], sys.executable))
    print_table(["Command", "Size", "Seconds", "At ten times", "Growth"], rows)
