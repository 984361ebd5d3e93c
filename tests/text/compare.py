"""Compares the real binary with the `tokenizers` library. './dev test outside' runs this."""

import json
import os
import random
import sys
import unittest
from pathlib import Path

import httpx
import huggingface_hub
from lines import varied_lines
from pipelines import added_spellings, families, random_pipeline
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from support import CliTest  # noqa: E402

EFFORT = int(os.environ.get("EFFORT", "1"))  # multiplies the work on the tokenizers that are trained here
ASSIGNED_PLANES = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]


class Compare(CliTest):
    def ours(self, path, lines):
        prompts = self.write("lines.jsonl", "\n".join(map(json.dumps, lines)))
        results = self.json_of("tokenize", "--model", path, "--prompts", prompts)["prompts"]
        self.assertEqual(len(results), len(lines))
        return results

    def agrees(self, path, count):
        library = Tokenizer.from_file(str(path))
        lines = varied_lines(count, 1, added_spellings(library))
        for line, ours, theirs in zip(lines, self.ours(path, lines), library.encode_batch_fast(lines)):
            self.assertEqual(ours["tokens"], theirs.ids, ascii(line))
            self.assertEqual(ours["decoded"], library.decode(theirs.ids, skip_special_tokens=False), ascii(line))

    def agrees_on_published(self, name):
        try:
            path = huggingface_hub.hf_hub_download(name, "tokenizer.json")
        except (OSError, httpx.HTTPError) as error:
            self.skipTest(f"cannot download {name}: {type(error).__name__}")
        self.agrees(path, 10_000)

    def test_gpt2(self):
        self.agrees_on_published("openai-community/gpt2")

    def test_smollm2(self):
        self.agrees_on_published("HuggingFaceTB/SmolLM2-135M-Instruct")

    def test_granite(self):
        self.agrees_on_published("ibm-granite/granite-3.1-1b-a400m-instruct")

    def test_roberta(self):
        self.agrees_on_published("FacebookAI/roberta-base")

    def test_the_pipelines_of_families(self):
        for name, tokenizer in families(3000).items():
            with self.subTest(name):
                self.agrees(self.write("tokenizer.json", tokenizer.to_str()), 1000 * EFFORT)

    def test_random_pipelines(self):
        for seed in range(20 * EFFORT):
            with self.subTest(seed=seed):
                tokenizer = random_pipeline(random.Random(seed), 500)
                self.agrees(self.write("tokenizer.json", tokenizer.to_str()), 100)

    def normalizes_alike(self, normalizer, texts):
        """A tokenizer that only spells bytes shows what its normalizer did."""
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
        tokenizer.normalizer = normalizer
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        lines = ["".join(texts[start : start + 64]) for start in range(0, len(texts), 64)]
        for line, ours in zip(lines, self.ours(self.write("tokenizer.json", tokenizer.to_str()), lines)):
            self.assertEqual(ascii(ours["decoded"]), ascii(normalizer.normalize_str(line)))

    def test_the_class_of_every_character(self):
        classes = [r"\s", r"\d", *(rf"\p{{{name}}}" for name in ["Lo", "Lu", "Ll", "Lt", "Lm", "M", "N", "P", "S"])]
        marks = [normalizers.Replace(Regex(name), chr(14 + index)) for index, name in enumerate(classes)]
        self.normalizes_alike(normalizers.Sequence(marks), [*map(chr, ASSIGNED_PLANES)])

    def test_the_normal_form_of_every_character(self):
        between_marks = [f"\u0345{chr(code)}\u0334" for code in ASSIGNED_PLANES if code < 0x20000 or code >> 11 == 95]
        self.normalizes_alike(normalizers.NFKC(), between_marks)


if __name__ == "__main__":
    unittest.main()
