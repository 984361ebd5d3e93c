"""Verdicts on a real llama-server. './dev test server' installs it and runs this."""

import json
import re
import shutil
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

from llama_server import free_port, llama_server, make_model
from support import ROOT, CliTest, environment

SHRUNK = {
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "vocab_size": 2000,
}


@unittest.skipUnless(shutil.which("llama-server"), "needs llama-server")
class LlamaServer(CliTest):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        config = json.loads((ROOT / "bench/qwen3-small.json").read_text()) | SHRUNK
        (folder / "config.json").write_text(json.dumps(config))
        cls.model = make_model(folder / "config.json", folder / "model.gguf")

    def serve(self, slots, api="llama.cpp"):
        return "--server", self.enterContext(llama_server(self.model, slots)), "--api", api, "--wait", 120

    def test_eight_slots_are_dependent(self):
        server = self.serve(8)
        (row,) = self.json_of("run", *server, status=1)["results"]
        self.assertEqual((row["verdict"], row["causes"], row["sight"]), ("dependent", ["batch"], "logits"))
        self.assertRegex(
            "\n".join(row["remarks"]), r"(?s)batch_size: .*(logprobs|tokens) change at.*running at once: 8"
        )
        done = self.cobatch("hunt", *server, "--out", "found.toml", "--requests", 150, status=1)
        self.assertIn("llama.cpp: a difference in", done.stdout)

    def test_one_slot_is_inconclusive(self):
        server = self.serve(1)
        (row,) = self.json_of("run", *server, status=1)["results"]
        self.assertEqual((row["verdict"], row["cases_run"]), ("inconclusive", 51))
        self.assertIn("batch_size 2 never happened", row["remarks"][0])

        # Whether these change a bit is up to the CPU, but they must be seen to happen.
        cache, prefill = (
            self.results(
                (ROOT / f"examples/servers/{name}.toml").read_text() + 'expect = ["invariant", "dependent"]', *server
            )[0]
            for name in ("cache", "prefill")
        )
        self.assertEqual([row["cases"][0]["depth"] for row in (cache, prefill)], ["none", "none"])

    def test_text_and_the_openai_route(self):
        scenario = """
            [[probe]]
            prompt = "Where is the station?"
            [vary]
            batch_size = 8
            neighbours = "random"
            [[engine]]
            server = { api = "llama.cpp", extra = '{"cache_prompt": false, "grammar": "root ::= [ -~]*"}' }
            expect = "dependent"
        """
        server = self.serve(8)
        for api in ("llama.cpp", "openai"):
            self.assertEqual(self.results(scenario, *server[:3], api, *server[4:])[0]["sight"], "logits")

    def test_the_workflow_tells_a_changed_server_from_its_base(self):
        workflow = (ROOT / "examples/ci/github-server.yml").read_text()
        script = textwrap.dedent(re.search(r"run: \|\n(.*?)\n      - ", workflow, re.S)[1])
        serve = f'llama-server -m {self.model} --host 127.0.0.1 --port "$PORT" -np 8 -c 4096 -t 1 $(cat options)'
        self.write("base/options", "")
        self.write("s.toml", '[vary]\nbatch_size = 8\nneighbours = "random"\n[[engine]]\nserver = { api = "vllm" }')
        for options, status, message in (("", 0, "1 unchanged"), ("--rope-freq-base 5000", 1, "only the bits changed")):
            self.write("head/options", options)
            variables = environment(SERVE=serve, API="llama.cpp", SCENARIOS="s.toml", PORT=str(free_port()))
            done = subprocess.run(
                ["bash", "-e", "-c", script], cwd=self.folder, env=variables, capture_output=True, text=True
            )
            self.assertEqual((done.returncode, message in done.stdout), (status, True), done.stdout + done.stderr)


if __name__ == "__main__":
    unittest.main()
