"""Expert products on cold weights: against PyTorch, and against the peak rate of AVX2."""

import statistics
import time

from timing import Rig, print_table, spread

EXPERTS, OUTPUTS, INPUTS = 64, 1536, 2048  # as in micro.cpp


def time_torch(counts: list[int], threads: int) -> list[float]:
    import torch

    torch.set_num_threads(threads)
    weights = [torch.randn(OUTPUTS, INPUTS, dtype=torch.bfloat16) for _ in range(EXPERTS)]

    def seconds(x: torch.Tensor) -> float:
        start = time.perf_counter()
        for matrix in weights:
            torch.nn.functional.linear(x, matrix)
        return time.perf_counter() - start

    inputs = (torch.randn(rows, INPUTS, dtype=torch.bfloat16) for rows in counts)
    return [2 * EXPERTS * OUTPUTS * x.numel() / min(seconds(x) for _ in range(3)) / 1e9 for x in inputs]


def kernels(rig: Rig) -> None:
    ours, ratios, shares = [], [], []
    for _ in range(rig.rounds):
        (avx2,), lines = rig.micro("limits", "avx2"), rig.micro("experts")
        counts = [line["rows"] for line in lines]
        ours.append([line["gflop_per_s"] for line in lines])
        ratios.append([a / b for a, b in zip(ours[-1], time_torch(counts, avx2["threads"]), strict=True)])
        shares.append(rig.micro("experts", "avx2")[-1]["gflop_per_s"] / avx2["gflop_per_s"])
    print_table(
        ["Rows per expert", *map(str, counts)],
        [
            ["GFLOP/s", *(f"{statistics.median(column):.0f}" for column in zip(*ours, strict=True))],
            ["Against PyTorch", *(f"{statistics.median(column):.2f}x" for column in zip(*ratios, strict=True))],
        ],
    )
    print(f"At {counts[-1]} rows, the AVX2 kernels reach {spread(shares, '{:.0%}')} of AVX2's own peak.\n")
