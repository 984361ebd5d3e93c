#!/usr/bin/env python3
"""Writes results/kernel-faults.md. It needs a build with tests."""

import runpy

from kernel_tables import BUILD, ROOT, command, found, table


def main() -> None:
    planted = runpy.run_path(str(ROOT / "tests/cli/planted_kernels.py"))
    cases = [(fault.name, fault.op, fault.shape, fault.what) for fault in planted["FAULTS"]]
    cases += [(name, "matmul", "777x33", what) for name, what in planted["CONTROLS"].items()]
    rows: list[list[object]] = []
    for name, op, shape, what in cases:
        record = command(BUILD / "tests/kernel/planted.so", "--op", op, "--shape", shape, "--dtype", "bf16", FAULT=name)
        rows.append([op, shape, what, record["verdict"], found(record["results"][0])])
    (ROOT / "results/kernel-faults.md").write_text(f"""# Planted kernel faults

Made by `results/kernel_faults.py` with cobatch {record["cobatch"]}. Each kernel of `tests/kernel/planted.cpp` gets
`cobatch kernel` at one of its op's default shapes, in bf16, which hides the most.
The last {len(planted["CONTROLS"])} are sound.
Each finding has the smallest size that showed it.

{table("op, shape, fault, verdict, findings", rows)}""")


if __name__ == "__main__":
    main()
