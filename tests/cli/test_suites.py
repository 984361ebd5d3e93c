import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from support import CHECKPOINTS, COBATCH, SMALL, CliTest, environment

TWO = SMALL + '[[engine]]\nname = "one"\n[[engine]]\nname = "two"\nkernels = "adaptive"\nexpect = "dependent"\n'
ENDLESS = SMALL + "draws = 100000"


def names(record):
    return [f"{Path(row['scenario']).stem}/{row['engine']}" for row in record["results"]]


class Suites(CliTest):
    def setUp(self):
        super().setUp()
        self.write("suite/a.toml", 'tags = ["Quick"]' + TWO)
        self.write("suite/deep/b.toml", SMALL)
        self.write("suite/._litter.toml", b"\0")

    def test_selection(self):
        self.assertEqual(names(self.json_of("run", "suite", "suite/a.toml")), ["a/one", "a/two", "b/default"])
        self.assertEqual(
            names(self.json_of("run", "suite", "--filter", "T?O", "--filter", "deep")), ["a/two", "b/default"]
        )
        self.assertEqual(names(self.json_of("run", "--tag", "quick", "suite")), ["a/one", "a/two"])
        self.refuses("nothing ran", "run", "suite", "--filter", "absent", status=4)
        self.assertRegex(self.cobatch("list", "suite").stdout, r"8 cases each; tags: Quick\n  - one\n  - two\n")

    def test_parallel_cases_give_the_same_output(self):
        self.write("s.toml", SMALL + 'draws = 20\n[[engine]]\ncapacity = "tutel"\nexpect = "dependent"')
        self.assertEqual(self.json_of("run", "s.toml", "--jobs", 1), self.json_of("run", "s.toml", "--jobs", 3))

    def test_shards_merge_into_the_whole(self):
        whole = self.json_of("run", "suite")
        for shard in (1, 2):
            self.cobatch("run", "suite", "--shard", f"{shard}/2", "--json", f"{shard}.json")
        self.assertEqual(self.json_of("report", "2.json", "1.json"), whole)
        self.assertEqual(self.json_of("report", "1.json", status=1)["gaps"], ["shard 2/2 is missing"])
        self.cobatch("report", self.folder / "out.json", status=1)
        self.refuses("is in two of the records", "report", "1.json", "1.json")
        self.refuses("would replace an input", "report", "1.json", "2.json", "--json", "./1.json")
        self.refuses("--shard must be I/N", "run", "suite", "--shard", "0/2")

    def test_fail_fast(self):
        self.write("suite/a.toml", TWO.replace('"one"', '"one"\nexpect = "dependent"'))
        record = self.json_of("run", "suite", "--fail-fast", status=1)
        self.assertEqual((names(record), record["partial"]), (["a/one"], True))

    def test_a_required_value_may_not_be_skipped(self):
        foreign = "avx2" if os.uname().machine == "aarch64" else "neon"
        scenario = SMALL + f'isa = ["scalar", "{foreign}"]'
        self.assertEqual(self.results(scenario, "--require", "scalar")[0]["cases_skipped"], 8)
        self.assertEqual(
            self.results(scenario, "--require", "isa", status=1)[0]["failures"], ["'isa' is required, but was skipped"]
        )
        self.assertFalse(self.results(f'require = "{foreign}"' + scenario, status=1)[0]["passed"])
        self.refuses("no selected scenario varies 'isa'", "run", "suite", "--require", "avx512")

    def test_a_time_limit_stops_only_its_scenario(self):
        self.write("suite/a.toml", "timeout = 0.2" + ENDLESS)
        late, other = self.json_of("run", "suite", status=3)["results"]
        self.assertIn("time limit", late["error"])
        self.assertEqual((late["passed"], other["passed"]), (False, True))

    def start_endless(self):
        """Returns the program and its worker, once that is inside the endless scenario."""
        self.write("suite/ab.toml", ENDLESS)
        command = [COBATCH, "run", "suite", "--json", "out.json"]
        program = subprocess.Popen(
            command, cwd=self.folder, env=environment(), stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        self.addCleanup(program.stdout.close)
        self.addCleanup(program.kill)
        program.stdout.readline()
        for _ in range(1000):
            for status in Path("/proc").glob("[0-9]*/status"):
                with contextlib.suppress(OSError):
                    if f"\nPPid:\t{program.pid}\n" in status.read_text():
                        return program, int(status.parent.name)
            time.sleep(0.01)
        self.fail("no worker appeared")

    def test_a_crash_is_reported_and_the_others_still_run(self):
        program, worker = self.start_endless()
        os.kill(worker, signal.SIGKILL)
        self.assertEqual(program.wait(60), 3)
        rows = json.loads((self.folder / "out.json").read_text())["results"]
        self.assertEqual([row["passed"] for row in rows], [True, True, False, True])
        self.assertIn("it crashed", rows[2]["error"])

    def test_ctrl_c_leaves_a_partial_record(self):
        program, _ = self.start_endless()
        os.killpg(program.pid, signal.SIGINT)
        self.assertEqual(program.wait(60), 130)
        record = json.loads((self.folder / "out.json").read_text())
        self.assertEqual((names(record), record["gaps"]), (["a/one", "a/two"], ["interrupted after 2 of 4 rows"]))
        self.assertIn("PARTIAL", self.cobatch("report", "out.json", status=1).stdout)

    def test_init_writes_a_scenario_that_passes(self):
        shutil.copytree(CHECKPOINTS / "llama", self.folder / 'a "model"')
        for arguments, engines in (([], 3), (["suite/c.toml", "--model", 'a "model"'], 2)):
            self.cobatch("init", *arguments)
            self.assertEqual(len(self.json_of("run", (arguments or ["cobatch.toml"])[0])["results"]), engines)
        self.refuses("exists already", "init")


if __name__ == "__main__":
    unittest.main()
