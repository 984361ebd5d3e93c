"""Real ranks, under Open MPI's mpirun."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from support import CHECKPOINTS, COBATCH, CliTest, environment

SCENARIO = """
[model]
preset = "tiny"
[[probe]]
length = 6
max_tokens = 4
[vary]
batch_size = 4
position = "last"
neighbours = "random"
"""
LIMIT = "capacity = { policy = 'megatron', factor = 1.0 }\nexpect = 'dependent'\ncause = 'capacity'\n"
COPIES = "copies = 3\nrebalance_every = 1\nplacement = 'shuffled'\n"
ENDLESS = SCENARIO + "draws = 100000"


class Mpi(CliTest):
    def start(self, ranks, *arguments, **env):
        command = ["mpirun", "--quiet", "--allow-run-as-root", "--oversubscribe", "-n", ranks, COBATCH, *arguments]
        quiet_leaks = {"ASAN_OPTIONS": "detect_leaks=0"}  # Open MPI leaks
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        job = subprocess.Popen(
            [*map(str, command)], cwd=self.folder, env=environment(**quiet_leaks, **env), text=True, **pipes
        )
        self.addCleanup(job.terminate)
        return job

    def finish(self, job, status=0):
        output = job.communicate(timeout=300)[0]
        self.assertNotIn("\x1b", output)
        self.assertIn(job.returncode, status if isinstance(status, range) else [status], output)
        return output

    def test_recorded_hashes_carry_over(self):
        engines = ["", LIMIT, COPIES, LIMIT + COPIES, "ranks = 4\nkernels = 'adaptive'\nexpect = 'dependent'\n"]
        self.write("s.toml", SCENARIO + "".join(f"[[engine]]\n{keys}" for keys in engines))
        self.cobatch("accept", "s.toml")
        single = self.json_of("run", "s.toml")["results"]
        for ranks in (2, 3, 5):
            output = self.finish(self.start(ranks, "run", "s.toml", "--require-hashes", "--json", "out.json"))
            self.assertEqual(output.count("5 passed"), 1)
            for row, expected in zip(self.read_json("out.json")["results"], single, strict=True):
                for key in ("hash", "model_hash", "cases", "recorded"):
                    self.assertEqual(row[key], expected[key], key)
                self.assertEqual(row["ranks"][0]["count"], 4 if expected["ranks"] else ranks)
                self.assertGreater(min(row["ranks"][0]["load"]), 0)

    def test_each_rank_loads_its_share_and_the_traffic_is_that_of_the_simulation(self):
        # The second model's 96 outputs are padded to two panels of 64, which inspect does not count.
        for model, padding in (("gpt_oss_mxfp4", 1), ("deepseek_v3_fp8", 10 / 9)):
            request = "generate", "--model", CHECKPOINTS / model, "--tokens", "1,2,3", "--max-tokens", 4
            simulated = self.json_of(*request, "--ranks", 2)
            sheet = self.json_of("inspect", "--model", CHECKPOINTS / model, "--ranks", 2)["ranks"]
            self.finish(self.start(2, *request, "--json", "out.json"))
            real = self.read_json("out.json")
            self.assertEqual(real["ranks"].pop("expert_bytes"), [round(sheet["expert_bytes_per_rank"] * padding)] * 2)
            self.assertEqual(simulated["ranks"].pop("expert_bytes"), [])
            self.assertEqual(real, simulated)

    def test_bad_input_gets_one_message(self):
        self.assertEqual(self.finish(self.start(3, "run", "missing.toml"), 2).count("cobatch: missing.toml"), 1)

    def test_a_rank_that_finds_bad_weights_is_named(self):
        path = shutil.copytree(CHECKPOINTS / "gpt_oss_mxfp4", self.folder / "model") / "model.safetensors"
        content, size = bytearray(path.read_bytes()), int.from_bytes(path.read_bytes()[:8], "little")
        header = json.loads(content[8 : 8 + size])
        end = next(tensor["data_offsets"][1] for name, tensor in header.items() if name.endswith("_scales"))
        content[8 + size + end - 1] = 255  # of the last expert
        path.write_bytes(content)
        output = self.finish(self.start(2, "generate", "--model", "model", "--tokens", 1), 2)
        self.assertRegex(output, r"^cobatch: rank 1: .*has a scale that is NaN[^\n]*\n$")

    def disturb(self, rank, sent, **env):
        self.write("s.toml", ENDLESS)
        job = self.start(3, "run", "s.toml", **env)
        job.stdout.read(1)  # the work has begun
        for child in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
            if f"OMPI_COMM_WORLD_RANK={rank}\0" in Path(f"/proc/{child}/environ").read_text():
                os.kill(int(child), sent)
        return job

    def test_a_dead_rank_fails_the_job(self):
        for rank in (0, 2):
            self.assertNotIn("passed", self.finish(self.disturb(rank, signal.SIGKILL), range(1, 256)))

    def test_a_stuck_rank_fails_the_job(self):
        job = self.disturb(1, signal.SIGSTOP, COBATCH_RANK_TIMEOUT="3")
        self.assertIn("a rank has not answered for 3 s", self.finish(job, 3))

    def test_the_time_limit_ends_the_job(self):
        self.write("s.toml", ENDLESS)
        self.assertIn("time limit of 0.2 s ran out", self.finish(self.start(2, "run", "s.toml", "--timeout", 0.2), 3))


if __name__ == "__main__":
    unittest.main()
