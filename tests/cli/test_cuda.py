"""--backend cuda without a GPU, and with the host shim for one."""

import json
import subprocess
import unittest

from support import COBATCH, ROOT, CliTest, environment

ON_SHIM = COBATCH.parent / "tests/cobatch_on_shim"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}
GENERATE = ("generate", "--model", "tiny", "--tokens", "17,4,99", "--max-tokens", 2, "--logits")

BOTH_BACKENDS = """
[model]
preset = "tiny"
[[probe]]
tokens = [17, 4]
max_tokens = 2
[vary]
batch_size = 2
position = "last"
neighbours = "random"
cache = "poisoned"
backend = ["cpu", "cuda"]
[[engine]]
"""


class WithoutGpu(CliTest):
    def test_asking_for_cuda_gives_the_reason(self):
        self.assertIn("CUDA cannot run: ", self.cobatch(*GENERATE, "--backend", "cuda", status=3, env=NO_GPU).stderr)

    def test_its_cases_are_skipped_and_prove_nothing(self):
        [result] = self.results(BOTH_BACKENDS, status=1, env=NO_GPU)
        self.assertEqual((result["verdict"], result["cases_run"]), ("inconclusive", 1))


@unittest.skipUnless(ON_SHIM.exists(), "the shim needs x86-64")
class OnShim(CliTest):
    def on_shim(self, *arguments, status=0):
        command = [ON_SHIM, *map(str, arguments), "--json", "shim.json"]
        done = subprocess.run(command, cwd=self.folder, env=environment(), capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stderr if status else json.loads((self.folder / "shim.json").read_text())

    def test_every_placement_gives_the_cpus_hash_and_logits(self):
        expected = self.json_of(*GENERATE)
        for placement in ([], ["--cpu-moe"], ["--n-cpu-moe", 1]):
            self.assertEqual(self.on_shim(*GENERATE, "--backend", "cuda", *placement), expected)

    def test_a_scenario_varies_the_backend(self):
        more = '[[engine]]\ncpu_moe = 1\n[[engine]]\nkernels = "adaptive"\nexpect = "dependent"\ncause = "kernel"'
        results = self.on_shim("run", self.write("s.toml", BOTH_BACKENDS + more))["results"]
        self.assertEqual([row["verdict"] for row in results], ["invariant", "invariant", "dependent"])
        self.assertEqual([row["cases_run"] for row in results], [2, 2, 2])

    def test_a_model_too_large_for_the_device_says_its_size(self):
        model = ("--model", ROOT / "bench/qwen3-4-layers.json", "--tokens", 1, "--backend", "cuda")
        self.assertIn("5.2 GB of device memory", self.on_shim("generate", *model, status=3))
        self.assertIn("4.0 GB of device memory", self.on_shim("generate", *model, "--n-cpu-moe", 1, status=3))


if __name__ == "__main__":
    unittest.main()
