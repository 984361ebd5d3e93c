#!/usr/bin/env python3
"""Writes results/kernel-faults.md. It needs a build with tests, and takes some minutes."""

import runpy

from kernel_tables import BUILD, ROOT, command, found, table


def main() -> None:
    planted = runpy.run_path(str(ROOT / "tests/cli/planted_kernels.py"))
    cases = [(fault.name, fault.op, fault.what) for fault in planted["FAULTS"]]
    cases += [(name, "matmul", what) for name, what in planted["CONTROLS"].items()]
    rows: list[list[object]] = []
    for name, op, what in cases:
        record = command(BUILD / "tests/kernel/planted.so", "--op", op, "--dtype", "bf16", FAULT=name)
        results = record["results"]
        failing = [result for result in results if result["findings"]]
        rows.append([op, what, record["verdict"], f"{len(failing)} of {len(results)}", found((failing or results)[0])])
    (ROOT / "results/kernel-faults.md").write_text(f"""# Planted kernel faults

Made by `results/kernel_faults.py` with cobatch {record["cobatch"]}. Each kernel of `tests/kernel/planted.cpp` gets
`cobatch kernel` with default settings, in bf16, which hides the most. The last {len(planted["CONTROLS"])} are sound.
Findings are those of the first shape that failed, each with the smallest size that showed it.

{table("op, fault, verdict, shapes that failed, findings", rows)}""")


if __name__ == "__main__":
    main()
