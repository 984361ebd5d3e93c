"""Writes tests/fixtures/tokenizers: small tokenizers, and what the `tokenizers` library makes of seeded lines."""

import json
import random
from pathlib import Path

import tokenizers
from lines import varied_lines
from pipelines import added_spellings, families, random_pipeline

FOLDER = Path(__file__).resolve().parents[1] / "fixtures/tokenizers"


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def write(name, tokenizer, line_count):
    settings = json.loads(tokenizer.to_str())
    if name in ("llama2", "olmoe"):  # the older spelling
        settings["model"]["merges"] = [" ".join(pair) for pair in settings["model"]["merges"]]
    (FOLDER / f"{name}.json").write_text(compact(settings))
    tokenizer = tokenizers.Tokenizer.from_str(compact(settings))
    size = max(tokenizer.get_vocab().values()) + 1
    draw = random.Random(name)
    cases = [{"tokenizers": tokenizers.__version__, "size": size}]
    for text in varied_lines(line_count, name, added_spellings(tokenizer)):
        noise = draw.choices(range(size + 20), k=12)
        decoded = tokenizer.decode(noise, skip_special_tokens=False)
        cases.append({"text": text, "ids": tokenizer.encode(text).ids, "noise": noise, "decoded": decoded})
    (FOLDER / f"{name}.jsonl").write_text("".join(map(compact, cases)))


if __name__ == "__main__":
    for name, tokenizer in families(480).items():
        write(name, tokenizer, 24)
    for seed in range(8):
        write(f"random{seed}", random_pipeline(random.Random(seed), 180), 12)
