import ctypes
import json
import resource
import shutil
import unittest

from support import CHECKPOINTS, ROOT, SMALL, CliTest


class Recorded(CliTest):
    def setUp(self):
        super().setUp()
        self.write("s.toml", SMALL)
        self.cobatch("accept", "s.toml")
        self.hashes = self.folder / "s.hashes"
        self.text = self.hashes.read_text()

    def failure(self, scenario=SMALL):
        before = self.hashes.read_bytes()
        row = self.results(scenario, status=1)[0]
        self.assertEqual(self.hashes.read_bytes(), before)
        return " ".join(row["failures"])

    def test_the_same_content_passes_however_it_is_saved(self):
        self.write("s.hashes", "\ufeff" + self.text.replace("\n", "\r\n"))
        self.assertTrue(
            self.results("# a comment\n" + SMALL.replace("tiny", "Tiny"), "--require-hashes")[0]["recorded"]
        )
        self.assertIn("unchanged", self.cobatch("accept", "s.toml").stdout)

    def test_a_mismatch_says_what_changed(self):
        self.assertIn(": the scenario changed", self.failure(SMALL.replace("17,", "18,")))
        self.assertIn(": the model changed", self.failure(SMALL.replace('"tiny"', '"tiny"\nseed = 2')))
        self.assertIn("none for this engine", self.failure(SMALL + '[[engine]]\nname = "renamed"'))
        self.assertIn(
            "invariant became dependent (kernel)",
            self.failure(SMALL + '[[engine]]\nkernels = "adaptive"\nexpect = "dependent"'),
        )
        other = self.text.replace('\nhash = "', '\nhash = "0')
        self.write("s.hashes", other.replace("numerics = 1", "numerics = 7"))
        self.assertIn(": the numerics version (from 7 to 1) changed", self.failure())
        self.write("s.hashes", other.replace(other.split('"""')[1].split()[2], "0" * 12))
        self.assertIn("only the bits changed, first at layer 0, op qkv", self.failure())

    def test_one_changed_weight_is_a_changed_model(self):
        weights = shutil.copytree(CHECKPOINTS / "olmoe", self.folder / "m") / "model.safetensors"
        scenario = SMALL.replace('preset = "tiny"', 'path = "m"')
        self.cobatch("accept", self.write("s.toml", scenario))
        weights.write_bytes(weights.read_bytes()[:-2] + b"\x00\x40")
        self.assertIn(": the model changed", self.failure(scenario))

    def test_accept_refuses_an_unexpected_verdict(self):
        self.cobatch("accept", self.write("s.toml", SMALL + '[[engine]]\nkernels = "adaptive"'), status=1)
        self.assertEqual(self.hashes.read_text(), self.text)

    def test_a_missing_file_fails_only_on_request(self):
        self.hashes.unlink()
        self.cobatch("run", "s.toml")
        self.assertIn("there is no s.hashes", self.cobatch("run", "s.toml", "--require-hashes", status=1).stdout)
        self.assertFalse(self.hashes.exists())

    def test_newer_formats_are_refused(self):
        record = self.json_of("run", "s.toml") | {"format": 2, "results": "anything"}
        self.refuses("upgrade cobatch", "report", self.write("new.json", json.dumps(record)))
        self.write("s.hashes", self.text.replace("format = 1", "format = 2\nnovelty = 1"))
        for command in ("run", "accept"):
            self.refuses("upgrade cobatch", command, "s.toml")

    def test_a_process_killed_while_writing_keeps_the_old_file(self):
        def die_at_100_bytes():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        self.write("s.toml", SMALL.replace("17,", "18,"))
        self.cobatch("accept", "s.toml", status=-25, preexec_fn=die_at_100_bytes)
        self.assertEqual(self.hashes.read_text(), self.text)

    def test_a_read_only_folder_keeps_the_old_file(self):
        self.write("s.toml", SMALL.replace("17,", "18,"))
        self.folder.chmod(0o555)
        self.assertIn("cannot write", self.cobatch("accept", "s.toml", status=2, preexec_fn=drop_privileges).stderr)
        self.assertEqual(self.hashes.read_text(), self.text)


def drop_privileges():
    """Root may write anywhere, unless it gives up CAP_DAC_OVERRIDE. For other users this does nothing."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


class Diff(CliTest):
    def setUp(self):
        super().setUp()
        self.cobatch("run", self.write("here/s.toml", SMALL), "--json", "a.json")
        self.record = json.loads((self.folder / "a.json").read_text())

    def diff(self, *more, status):
        return self.cobatch(
            "diff", "a.json", self.write("b.json", json.dumps(self.record)), *more, status=status
        ).stdout

    def test_another_folder_and_machine_is_no_change(self):
        self.cobatch("run", self.write("there/s.toml", SMALL), "--isa", "scalar", "--json", "b.json")
        self.assertIn("1 unchanged, 0 changed", self.cobatch("diff", "a.json", "b.json").stdout)

    def test_it_names_the_first_op(self):
        row = self.record["results"][0]
        row["hash"] = "0" * 32
        for op in row["ops"][20:]:
            op["digits"] = op["digits"][:4] + "0" * 8
        text = " ".join(self.diff("--bisect", status=1).split())
        self.assertIn(f"first at layer 1, op {row['ops'][20]['op']}, in the first generated token", text)

    def test_a_lost_row_is_a_change(self):
        self.record["results"] = []
        self.assertIn("only in the first run", self.diff(status=1))

    def test_bisect_skips_what_could_not_run(self):
        self.record["results"][0]["error"] = "it crashed"
        self.diff(status=3)
        self.diff("--bisect", status=125)
        self.cobatch("diff", "a.json", "absent.json", "--bisect", status=125)
        self.cobatch("run", self.write("s.toml", SMALL + "draws = 100000"), "--timeout", 0.1, "--bisect", status=125)


class Released(CliTest):
    def assert_holds(self, whole, part):
        if isinstance(part, dict):
            for key, value in part.items():
                self.assert_holds(whole[key], value)
        elif isinstance(part, list):
            for pair in zip(whole, part, strict=True):
                self.assert_holds(*pair)
        else:
            self.assertEqual(whole, part)

    def test_what_the_first_release_stored_opens_whole(self):
        shutil.copytree(ROOT / "tests/fixtures/format-1", self.folder, dirs_exist_ok=True)
        self.assert_holds(self.json_of("report", "run.json")["results"], self.read_json("run.json")["results"])
        self.cobatch("run", "s.toml", "--require-hashes", "--json", "now.json")
        self.assertIn("2 unchanged", self.cobatch("diff", "run.json", "now.json").stdout)


if __name__ == "__main__":
    unittest.main()
