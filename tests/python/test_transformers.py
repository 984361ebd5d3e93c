"""The adapter for transformers, on the checkpoints that the reference engine is tested with."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKPOINTS = Path(__file__).resolve().parents[1] / "fixtures/checkpoints"
COBATCH = os.environ.get("COBATCH", Path(sys.executable).with_name("cobatch"))
ADAPTER = [sys.executable, "-m", "cobatch.transformers_adapter"]


@unittest.skipUnless(importlib.util.find_spec("transformers"), "needs transformers")
class Adapter(unittest.TestCase):
    def test_padded_rows_and_caches_give_the_logits_of_a_plain_pass(self):
        import torch
        from cobatch.transformers_adapter import Engine

        first, second = list(range(10, 19)), list(range(40, 46))
        steps = [
            [(0, 0, first[:5])],
            [(1, 0, second[:2]), (0, 5, [first[5], 99, 98])],  # with two wrong drafts
            [(0, 6, first[6:]), (1, 2, second[2:3])],
            [(1, 0, second)],  # after a preemption
        ]
        for family in ("qwen3_moe", "mixtral", "llama"):
            with torch.no_grad():
                engine = Engine(str(CHECKPOINTS / family), "float32", "cpu", None)
                plain = [engine.model(torch.tensor([tokens])).logits[0] for tokens in (first, second)]
                for step in steps:
                    rows = [{"request": n, "position": at, "tokens": ids, "logits": len(ids)} for n, at, ids in step]
                    for (request, at, ids), logits in zip(step, engine.forward(rows)):
                        right = 1 if 99 in ids else len(ids)
                        torch.testing.assert_close(
                            logits[:right], plain[request][at : at + right], atol=1e-3, rtol=1e-3
                        )

    def test_a_verdict_names_the_first_module(self):
        command = json.dumps([*ADAPTER, str(CHECKPOINTS / "qwen3_moe"), "--dtype", "float32"])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "s.toml").write_text(
                f'[vary]\nbatch_size = [1, 8]\nneighbours = "random"\n'
                f'[[engine]]\ncommand = {command}\nexpect = "dependent"\n'
            )
            subprocess.run(
                [COBATCH, "run", "s.toml", "--json", "out.json"], cwd=folder, check=True, stdout=subprocess.DEVNULL
            )
            (row,) = json.loads(Path(folder, "out.json").read_text())["results"]
        self.assertEqual(row["cases"][0]["depth"], "none")
        finding = row["findings"][0]
        self.assertRegex(finding["op"], rf"^model\.layers\.{finding['layer']}\.")
