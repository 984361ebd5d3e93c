#!/usr/bin/env python3
"""Checks and times the CUDA backend on a GPU machine that has no network and none of the build's packages.

Where it was built:  bench/gpu_check.py pack build /tmp/bundle
On the GPU machine:  bundle/gpu_check.py run
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cudart|cublas|cublasLt)\.so")


def pack(build: Path, bundle: Path) -> None:
    root = HERE.parent
    (bundle / "lib").mkdir(parents=True)
    for program in (build / "cobatch", build / "tests/cuda_tests", *build.glob("plugin/*cublas*.so")):
        shutil.copy(program, bundle)
        linked = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
        for name, path in re.findall(r"(\S+) => (/\S+)", linked):
            if not SYSTEM_LIBRARIES.match(name):
                shutil.copy(path, bundle / "lib" / name)
    for name in ("gpu_check.py", "gpu_speed.py", "qwen3-4-layers.json"):
        shutil.copy(HERE / name, bundle)
    shutil.copytree(root / "scenarios", bundle / "scenarios")
    # The run checks the recorded hashes, so its own are those.
    subprocess.run(["./cobatch", "run", "scenarios", "--json", "cpu.json"], cwd=bundle, check=True)


def call(*command: object, allowed: tuple[int, ...] = (0,)) -> None:
    status = subprocess.run([str(part) for part in command], check=False).returncode
    if status not in allowed:
        raise RuntimeError(f"{' '.join(map(str, command))} ended with status {status}")


def cobatch(out: Path, *arguments: object, allowed: tuple[int, ...] = (0,)) -> dict[str, Any]:
    out.unlink(missing_ok=True)
    call("./cobatch", *arguments, "--json", out, allowed=allowed)
    return dict(json.loads(out.read_text()))


def check_hashes(out: Path) -> None:
    rows = [row for row in json.loads(Path("cpu.json").read_text())["results"] if row["verdict"] == "invariant"]
    if not rows:
        raise RuntimeError("the bundle has no invariant engine")
    for row in rows:
        for placement in ([], ["--n-cpu-moe", "1"]):
            engine = (row["scenario"], f"--engine={row['engine']}", "--backend", "cuda", *placement)
            [found] = cobatch(out / "engine.json", "run", *engine, allowed=(0, 1))["results"]
            # Cases that vary threads or instruction sets are skipped on a GPU.
            if not found["passed"] and not (found["verdict"] == "inconclusive" and found["cases_skipped"]):
                raise RuntimeError(f"{' '.join(engine)} is {found['verdict']}, and fails")
            if found["hash"] != row["hash"]:
                raise RuntimeError(f"{' '.join(engine)} gives {found['hash']}, and the CPU {row['hash']}")


def check_full_size(out: Path) -> None:
    request = ("generate", "--model", "qwen3-4-layers.json", "--tokens", ",".join(map(str, range(300))))
    if cobatch(out / "full.json", *request, "--backend", "cuda") != cobatch(out / "full.json", *request):
        raise RuntimeError("the benchmark's model gives another hash than on the CPU")


def check_cublas(out: Path) -> None:
    plugins = sorted(Path().glob("*cublas*.so"))
    if not plugins:
        raise RuntimeError("the bundle has no cuBLAS plugin")
    # cuBLAS may well depend on the batch. That is a finding, and no failure of this backend.
    if not cobatch(out / "cublas.json", "kernel", plugins[0].resolve(), allowed=(0, 1))["accurate"]:
        raise RuntimeError("cuBLAS's results are not accurate")


def run(out: Path, only: list[str]) -> int:
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(HERE)
    os.environ["COBATCH_REAL_GPU"] = "1"
    folders = [str(HERE / "lib"), os.environ.get("LD_LIBRARY_PATH"), "/usr/local/cuda/lib64"]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))

    def sanitize(tool: str) -> Callable[[], None]:
        tests = ("./cuda_tests", "~[shim]", "~running out*", "~adaptive*")
        return lambda: call("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *tests)

    steps: dict[str, Callable[[], None]] = {
        "tests": lambda: call("./cuda_tests", "~[shim]"),
        **{tool: sanitize(tool) for tool in ("memcheck", "racecheck", "synccheck")},
        "hashes": lambda: check_hashes(out),
        "full-size": lambda: check_full_size(out),
        "cublas": lambda: check_cublas(out),
        "speed": lambda: call(sys.executable, "gpu_speed.py", "./cobatch", "qwen3-4-layers.json", out / "speed.md"),
    }
    if unknown := set(only) - set(steps):
        sys.exit(f"there is no step {', '.join(unknown)}; choose from {', '.join(steps)}")
    outcomes = dict.fromkeys(steps, "not run")
    for name in only or steps:
        try:
            steps[name]()
            outcomes[name] = "passed"
        except (OSError, RuntimeError) as error:
            outcomes[name] = f"FAILED: {error}"
    summary = "".join(f"{name:10} {outcome}\n" for name, outcome in outcomes.items())
    (out / "summary.txt").write_text(summary)
    print(summary, end="")
    return int("FAILED" in summary)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    packing = commands.add_parser("pack")
    packing.add_argument("build", type=Path)
    packing.add_argument("bundle", type=Path)
    running = commands.add_parser("run")
    running.add_argument("steps", nargs="*", help="default: all")
    running.add_argument("--out", type=Path, default=Path("gpu-results"))
    args = parser.parse_args()
    if args.command == "run":
        return run(args.out.resolve(), args.steps)
    pack(args.build, args.bundle)
    return 0


if __name__ == "__main__":
    sys.exit(main())
