#!/usr/bin/env python3
"""Times cobatch and its peers in turns, beside the machine's limits, and prints Markdown tables.

It needs numpy, gguf, PyTorch and cobatch's own package. The models that it makes take 13 GB.
"""

import argparse
import tempfile
from pathlib import Path

from engine_speed import modes, peers, wide
from harness_speed import growth, verdicts
from kernel_speed import kernels
from timing import BENCH, Rig

PARTS = {part.__name__: part for part in (peers, kernels, modes, verdicts, wide, growth)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; default: all")
    peer_help = "the llama-batched-bench of llama.cpp or of a fork, with any options"
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"), help=peer_help)
    parser.add_argument("--server", metavar="PATH", help="llama-server, to time a verdict through it")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build", help="holds cobatch and bench/micro")
    parser.add_argument("--work", type=Path, help="a folder that keeps the models; default: a temporary one")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(args.build, (args.work or Path(scratch)).resolve(), args.rounds, dict(args.peer), args.server)
        rig.work.mkdir(parents=True, exist_ok=True)
        for name in args.only or PARTS:
            (limits,) = rig.micro("limits")
            print(
                "## {}\n\n{threads} threads with {isa}: {gb_per_s} GB/s, {gflop_per_s} GFLOP/s.\n".format(
                    name, **limits
                )
            )
            PARTS[name](rig)


if __name__ == "__main__":
    main()
