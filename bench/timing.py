"""What the parts of compare.py share."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
QWEN = BENCH / "qwen3-4-layers.json"
GPT_OSS = BENCH / "gpt-oss-4-layers.json"

Json = dict[str, Any]


def output_of(*command: object, passing: Sequence[int] = (0,)) -> str:
    """With standard error, where some peers print their tables."""
    done = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode not in passing:
        sys.exit(done.stdout)
    return done.stdout


def seconds_of(*command: object) -> float:
    """Status 1 is a verdict, and no failure."""
    start = time.perf_counter()
    output_of(*command, passing=(0, 1))
    return time.perf_counter() - start


def spread(values: Sequence[float], pattern: str) -> str:
    middle, low, high = (pattern.format(pick(values)) for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n|---" + "|--:" * (len(header) - 1) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


@dataclass(frozen=True)
class Rig:
    build: Path
    work: Path
    rounds: int
    peers: dict[str, str]
    server: str | None

    @property
    def cobatch(self) -> Path:
        return self.build / "cobatch"

    def json_of(self, *arguments: object) -> Json:
        output_of(self.cobatch, *arguments, "--json", self.work / "out.json")
        return dict(json.loads((self.work / "out.json").read_text()))

    def micro(self, *arguments: object) -> list[Json]:
        return [json.loads(line) for line in output_of(self.build / "bench/micro", *arguments).splitlines()]

    def write(self, name: str, text: str) -> Path:
        (self.work / name).write_text(text)
        return self.work / name

    def made_by(self, script: str, config: Path, suffix: str) -> Path:
        """A model with seeded weights, which stays in the work folder."""
        model = self.work / (config.stem + suffix)
        if not model.exists():
            draft = model.with_name("draft" + suffix)
            output_of(sys.executable, BENCH / script, config, draft)
            draft.rename(model)
        return model
