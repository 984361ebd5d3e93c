#!/usr/bin/env python3
"""Writes results/kernels.md. It needs a build with tests, OpenBLAS, BLIS and oneDNN, and a Python that has
PyTorch and cobatch. It takes some minutes."""

import os
from collections.abc import Callable
from typing import Any

import cobatch
import torch
import torch.nn.functional as F
from kernel_tables import BUILD, ROOT, Record, command, found, table, timed


def in_python(function: Callable[..., Any], **options: Any) -> Record:  # noqa: ANN401
    return timed(lambda: cobatch.check_kernel(function, **options).record)


def rms_norm(x: Any, weight: Any, epsilon: float) -> Any:  # noqa: ANN401
    return F.rms_norm(x, weight.shape, weight, epsilon)


def attention(*arguments: Any) -> Any:  # noqa: ANN401
    """One call for each sequence, so only chunks and threads can matter."""
    q, k, v, query_starts, key_starts, scale = arguments
    lengths = key_starts.diff().tolist()
    parts = []
    for arrays in zip(q.split(query_starts.diff().tolist()), k.split(lengths), v.split(lengths), strict=True):
        queries, keys = len(arrays[0]), len(arrays[1])
        mask = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries) if queries > 1 else None
        heads = [array.transpose(0, 1)[None] for array in arrays]
        parts.append(F.scaled_dot_product_attention(*heads, mask, scale=scale, enable_gqa=True)[0].transpose(0, 1))
    return torch.cat(parts)


def some(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:6])) + (", ..." if len(numbers) > 6 else "") or "-"


def shape_of(result: Record) -> str:
    return "x".join(map(str, result["shape"]))


def libraries() -> dict[str, Record]:
    records = {
        "OpenBLAS": command("--blas", "libopenblas.so.0"),
        "OpenBLAS, 2 threads": command("--blas", "libopenblas.so.0", "--threads", "2", OPENBLAS_CORETYPE="Haswell"),
        "BLIS": command("--blas", "libblis.so.4"),
        "oneDNN": command(BUILD / "plugin/onednn.so"),
        "torch linear": in_python(F.linear),
        "torch linear, bf16": in_python(F.linear, dtype="bfloat16", shapes=[(2048, 768)], max_rows=64),
        "torch softmax": in_python(lambda x: x.softmax(1), op="softmax"),
        "torch rms_norm": in_python(rms_norm, op="rms_norm"),
        "torch silu": in_python(F.silu, op="rowwise", inputs=[777]),
        "torch attention": in_python(attention, op="attention", max_rows=64),
        "triple loop": command(BUILD / "plugin/sound.so"),
    }
    ops = ("matmul", "grouped_matmul", "moe", "rms_norm", "add_rms_norm", "softmax", "attention", "top_k", "combine")
    return records | {f"cobatch {op}": command("invariant", "--op", op) for op in ops}


def main() -> None:
    records = libraries()
    summary: list[list[object]] = []
    details: list[list[object]] = []
    for name, record in records.items():
        accurate = {True: "yes", False: "no", None: "-"}[record["accurate"]]
        seconds = [f"{record[key]:.1f}" for key in ("seconds", "cpu_seconds")]
        summary.append([name, record["kernel"]["versions"], record["verdict"], accurate, *seconds])
        for result in record["results"] if not record["passed"] else []:
            orders = next((item["orders"] for item in result["findings"] if item["orders"]), ["-"])
            switches = [some(result[key]) for key in ("first_row_switches", "switches")]
            details.append([name, shape_of(result), found(result), *switches, " → ".join(orders)])
    device = records["BLIS"]["kernel"]["device"]
    (ROOT / "results/kernels.md").write_text(f"""# Kernels under `cobatch kernel`

Made by `results/kernels.py` with cobatch {cobatch.__version__} on {device}, {os.cpu_count()} cores.
Libraries choose their kernels by the CPU, so other machines give other switches. Checks are in f32 with default
settings, but PyTorch's bf16 `linear` and its attention stop at 64 rows. Seconds are for the whole check; where the
wall time is well above the CPU time, other work shared the machine.

## Real libraries

{table("kernel, version, verdict, accurate, wall s, CPU s", summary)}
Those that did not pass, by shape. The orders of addition are from both sides of the first finding.

{table("kernel, shape, findings, first row changes at, any row changes at, orders", details)}""")


if __name__ == "__main__":
    main()
