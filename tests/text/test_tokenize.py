"""The tokenize command."""

import json
import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from support import ROOT, CliTest  # noqa: E402

QWEN = ROOT / "tests/fixtures/tokenizers/qwen.json"


class Tokenize(CliTest):
    def test_a_file_of_prompts(self):
        cases = QWEN.with_suffix(".jsonl").read_bytes().splitlines()[1:]
        prompts = self.write("prompts.jsonl", b"\n".join(cases))
        printed = self.cobatch("tokenize", "--model", QWEN, "--prompts", prompts).stdout
        self.assertEqual(printed.splitlines(), [",".join(map(str, json.loads(case)["ids"])) for case in cases])

    def test_a_folder_and_one_prompt(self):
        self.write("model/tokenizer.json", QWEN.read_bytes())
        [result] = self.json_of("tokenize", "--model", "model", "--prompt", "e\u0301<think>")["prompts"]
        self.assertEqual(result["decoded"], "\xe9<think>")
        self.assertEqual(result["tokens"][-1], json.loads(QWEN.read_bytes())["added_tokens"][-1]["id"])

    def test_refusals(self):
        command = ("tokenize", "--model", QWEN)
        self.write("p.txt", "a")
        self.refuses("either --prompt or --prompts", *command)
        self.refuses("either --prompt or --prompts", *command, "--prompt", "a", "--prompts", "p.txt")
        self.refuses("--prompt: the text is not UTF-8", *command, "--prompt", "caf\udce9")
        self.refuses("p.txt", *command, "--prompts", "p.txt", "--json", "p.txt")
        self.refuses("tokenizer.json: cannot read", "tokenize", "--model", ".", "--prompt", "a")


if __name__ == "__main__":
    unittest.main()
