"""Prints the timings of docs/text.md: speed.py encode TOKENIZER_JSON... | runs TOKENIZER_JSON... | load"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lines import varied_lines
from tokenizers import Tokenizer, models

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from support import COBATCH, ROOT  # noqa: E402

RUNS = {"spaces": " ", "newlines": "\n", "digits": "7", "capitals": "A", "word": "there", "marks": "\u0301\u0323"}


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def our_seconds(path, lines):
    """The whole command, with loading and printing."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl", encoding="utf-8") as file:
        file.write("\n".join(json.dumps(line, ensure_ascii=False) for line in lines))
        file.flush()
        command = [COBATCH, "tokenize", "--model", path, "--prompts", file.name]
        return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def encode(*paths):
    pages = [page.read_text() for page in sorted(ROOT.glob("docs/*.md"))]
    texts = {"varied": varied_lines(10_000, 1), "English": pages * (1_000_000 // len("".join(pages)))}
    for path in paths:
        library = Tokenizer.from_file(path)
        for name, lines in texts.items():
            rounds = [(our_seconds(path, lines), seconds(library.encode_batch_fast, lines)) for _ in range(3)]
            ours, theirs = map(min, zip(*rounds))
            megabytes = len("".join(lines).encode()) / 1e6
            print(f"{path} {name} {megabytes:.2f} MB: {ours:.3f} s, library {theirs:.3f} s, {theirs / ours:.1f}x")


def runs(*paths):
    for path in paths:
        for name, unit in RUNS.items():
            small, large = (our_seconds(path, [unit * (size // len(unit.encode()))]) for size in (10**6, 10**7))
            print(f"{path} {name}: 1 MB {small:.2f} s, 10 MB {large:.2f} s", flush=True)


def load():
    """A file of about 30 MB, with as many tokens as Gemma has."""
    draw = random.Random(0)
    tokens = list("▁etaoin")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    while len(tokens) < 262_144:
        token = draw.choice(tokens) + draw.choice(tokens[:7])
        if vocabulary.setdefault(token, len(tokens)) == len(tokens):
            tokens.append(token)
    cuts = ((token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token)))
    merges = [(left, right) for left, right in cuts if left in vocabulary and right in vocabulary][:400_000]
    with tempfile.NamedTemporaryFile() as file:
        Tokenizer(models.BPE(vocabulary, merges)).save(file.name)
        rounds = [(our_seconds(file.name, ["a"]), seconds(Tokenizer.from_file, file.name)) for _ in range(3)]
        ours, theirs = map(min, zip(*rounds))
        print(f"{os.path.getsize(file.name) / 1e6:.1f} MB, {len(merges)} merges: {ours:.2f} s, library {theirs:.2f} s")


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    {"encode": encode, "runs": runs, "load": load}[sys.argv[1]](*sys.argv[2:])
