"""The whole engine: against its peers, against its own other modes, and on other models and sizes."""

import ctypes
import re
import shlex
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timing import GPT_OSS, QWEN, Json, Rig, output_of, print_table, spread


@dataclass(frozen=True)
class Work:
    name: str
    batch: int
    prompt: int
    steps: int
    model: Path | str = QWEN
    options: str = ""
    repeats: int = 3

    @property
    def is_prefill(self) -> bool:
        return self.steps == 1


PREFILL = Work("prefill, 512 tokens", 1, 512, 1)
WORKS = [
    PREFILL,
    Work("decode, batch 32", 32, 128, 16, repeats=1),
    Work("decode, batch 8", 8, 128, 16, repeats=1),
    Work("decode, batch 1", 1, 128, 64),
]
MXFP4 = Work("MXFP4 decode, batch 1", 1, 128, 64, GPT_OSS)

FP8 = """--set 'quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]}'"""
OTHER_MODELS: dict[str, tuple[Path | str, str]] = {
    "Qwen3 in FP8": (QWEN, FP8),
    "gpt-oss in MXFP4": (GPT_OSS, ""),
    "Mixtral, 1 layer": ("mixtral", "--full-size --layers 1"),
    "DeepSeek-V3 in FP8, 1 layer of 64 experts": (
        "deepseek-v3",
        "--full-size --layers 1 --set first_k_dense_replace=0 --set n_routed_experts=64 --set vocab_size=32000",
    ),
    "Llama 4, 2 layers, 16 experts": (
        "llama-4-maverick",
        "--full-size --layers 2 --set num_local_experts=16 --set vocab_size=32000",
    ),
    "Gemma 4, 2 layers": ("gemma-4-26b-a4b", "--full-size --layers 2"),
    "Qwen3, 16 of 896 experts, 128 wide": (
        QWEN,
        "--set num_experts=896 --set num_experts_per_tok=16 --set moe_intermediate_size=128",
    ),
    "Qwen3, widths 2,011 and 741": (QWEN, "--set hidden_size=2011 --set moe_intermediate_size=741"),
}
LONG = "--set max_position_embeddings=16384"
OTHER_SIZES = [
    Work("prefill, 8,192 tokens", 1, 8192, 1, options=LONG, repeats=1),
    Work("decode after 8,192 tokens", 1, 8192, 32, options=LONG, repeats=1),
    Work("decode, batch 256", 256, 8, 8, repeats=1),
    Work("decode, batch 32, 151,936 words", 32, 8, 16, options="--set vocab_size=151936", repeats=1),
    Work(
        "the same with top-p 0.9", 32, 8, 16, options="--set vocab_size=151936 --temperature 1 --top-p 0.9", repeats=1
    ),
    Work("prefill, 512 tokens, 16 threads", 1, 512, 1, options="--threads 16"),
    Work("decode, batch 1, 16 threads", 1, 128, 64, options="--threads 16"),
]


def peer_ids(count: int, vocab: int) -> str:
    """What llama-batched-bench feeds: C's rand() from its default seed, after a warm-up of 16 tokens."""
    libc = ctypes.CDLL(None)
    libc.srand(1)
    return ",".join([str(libc.rand() % vocab) for _ in range(16 + count)][16:])


def inspect(rig: Rig, work: Work) -> Json:
    model_options = re.split("--temperature|--threads", work.options)[0]
    return rig.json_of("inspect", "--model", work.model, *shlex.split(model_options))


def time_ours(rig: Rig, work: Work, *more: str) -> Json:
    ids = peer_ids(work.repeats * work.batch * (work.prompt + work.steps), inspect(rig, work)["vocab"])
    sizes = "--prompt", work.prompt, "--batch", work.batch, "--max-tokens", work.steps, "--repeats", work.repeats
    options = *shlex.split(work.options), *more, "--ids", rig.write("ids.txt", ids)
    result = rig.json_of("bench", "--model", work.model, *sizes, *options)
    return result | {"rate": result["prefill_tokens_per_s" if work.is_prefill else "decode_tokens_per_s"]}


def time_peer(rig: Rig, command: str, work: Work, threads: int) -> float:
    model = rig.made_by("make_gguf.py", Path(work.model), ".gguf")
    sizes = "-npp", work.prompt, "-ntg", work.steps, "-npl", ",".join([str(work.batch)] * work.repeats)
    context = work.batch * max(256, work.prompt + work.steps + 64)
    table = output_of(*shlex.split(command), "-m", model, "-t", threads, "-tb", threads, "-c", context, *sizes)
    rows = [line.split("|") for line in table.splitlines() if re.match(r"\|\s*\d", line)]
    return statistics.median(float(row[6 if work.is_prefill else 8]) for row in rows)


def limit(rig: Rig, work: Work) -> float:
    """Tokens per second that this moment's bandwidth and peak rate allow, if tokens choose experts evenly."""
    (hardware,), model = rig.micro("limits"), inspect(rig, work)
    counts, head = model["parameters"], model["hidden"] * model["vocab"]
    rows = work.prompt if work.is_prefill else work.batch
    skipped = 1 - model["routing"]["top_k"] / model["routing"]["experts"]
    unread = model["weight_bytes"][model["weight_format"]] - 2 * (counts["active"] - counts["active_less_embedding"])
    unread -= model["read_bytes_per_token"]
    read = model["read_bytes_per_token"] + unread * (1 - skipped ** (rows - 1))
    operations = 2 * (rows * (counts["active_less_embedding"] - head) + work.batch * head)
    return float(rows / max(read / hardware["gb_per_s"], operations / hardware["gflop_per_s"]) * 1e9)


def time_with_share(rig: Rig, work: Work) -> Json:
    """A shared machine's bandwidth wanders, so the higher of the limits before and after counts."""
    before, ours, after = limit(rig, work), time_ours(rig, work), limit(rig, work)
    return ours | {"share": ours["rate"] / max(before, after)}


def peers(rig: Rig) -> None:
    def row(work: Work) -> list[str]:
        rates, shares, memory = [], [], 0.0
        ratios: dict[str, list[float]] = {name: [] for name in rig.peers}
        for _ in range(rig.rounds):
            ours = time_with_share(rig, work)
            rates.append(ours["rate"])
            shares.append(ours["share"])
            memory = max(memory, ours["peak_memory_bytes"] / (ours["weight_bytes"] + ours["cache_bytes"]))
            for name, command in rig.peers.items():
                ratios[name].append(ours["rate"] / time_peer(rig, command, work, ours["threads"]))
        against = [spread(own, "{:.2f}x") for own in ratios.values()]
        return [work.name, spread(rates, "{:.0f}"), *against, spread(shares, "{:.0%}"), f"{memory:.2f}x"]

    header = ["Work", "Tokens/s", *(f"Against {name}" for name in rig.peers), "Share of the limit", "Peak memory"]
    print_table(header, map(row, [*WORKS, MXFP4]))


def modes(rig: Rig) -> None:
    def row(work: Work) -> list[str]:
        others = ("--kernels", "adaptive"), (), ("--trace",)
        rates = [[time_ours(rig, work, *more)["rate"] for more in others] for _ in range(rig.rounds)]
        return [
            work.name,
            spread([adaptive / plain - 1 for adaptive, plain, _ in rates], "{:+.1%}"),
            spread([plain / traced - 1 for _, plain, traced in rates], "{:+.1%}"),
        ]

    print_table(["Work", "Time of invariant over adaptive", "Time added by hashing every request"], map(row, WORKS))


def wide(rig: Rig) -> None:
    def cell(work: Work) -> str:
        return "{rate:.0f} ({share:.0%})".format(**time_with_share(rig, work))

    def model_rows() -> Iterator[list[str]]:
        for name, (model, options) in OTHER_MODELS.items():
            sizes = (1, 512, 1), (8, 8, 16), (1, 8, 32)
            yield [name, *(cell(Work(name, *size, model, options)) for size in sizes)]

    print_table(["Model", "Prefill, 512 tokens", "Decode, batch 8", "Decode, batch 1"], model_rows())
    print_table(["Work", "Tokens/s"], ([work.name, cell(work)] for work in OTHER_SIZES))
