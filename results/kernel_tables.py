"""What kernels.py and kernel_faults.py share."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("COBATCH", ROOT / "build/cobatch")).resolve().parent

Record = dict[str, Any]


def timed(work: Callable[[], Record]) -> Record:
    def cpu_seconds() -> float:
        return sum(os.times()[:4])

    began, used = time.perf_counter(), cpu_seconds()
    return work() | {"seconds": time.perf_counter() - began, "cpu_seconds": cpu_seconds() - used}


def command(*arguments: str | Path, **variables: str) -> Record:
    def work() -> Record:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "out.json")
            line = [BUILD / "cobatch", "kernel", *arguments, "--json", out]
            subprocess.run(line, env=os.environ | variables, stdout=subprocess.DEVNULL)
            return dict(json.loads(out.read_text()))

    return timed(work)


def table(heading: str, rows: list[list[object]]) -> str:
    cells: list[list[object]] = [[*heading.split(", ")], ["---" for _ in rows[0]], *rows]
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in cells)


def found(result: Record) -> str:
    return ", ".join(f"{item['check']} at {item['threshold']}" for item in result["findings"]) or "-"
