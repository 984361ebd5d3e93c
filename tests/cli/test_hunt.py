import shutil
import unittest

from support import CHECKPOINTS, CliTest

TINY = '[model]\npreset = "tiny"\n'


class Hunt(CliTest):
    def hunt(self, scenario, *arguments, status, out="found.toml"):
        self.write("suite/s.toml", scenario)
        return self.json_of("hunt", "suite/s.toml", "--out", out, *arguments, status=status)["results"]

    def test_a_clean_hunt_says_what_it_covered_and_writes_nothing(self):
        (row,) = self.hunt(TINY, "--tokens", 1000, status=0)
        self.assertEqual(row["verdict"], "invariant")
        self.assertIn("rows per expert", [note["topic"] for note in row["hunt"]["covered"]])
        self.assertFalse((self.folder / "found.toml").exists())

    def test_a_failure_replays_from_another_folder_with_the_same_cause(self):
        shutil.copytree(CHECKPOINTS / "qwen3_moe", self.folder / "suite/model")
        engine = '[model]\npath = "model"\n[[engine]]\nname = "a \\"b\\""\ncapacity = { policy = "gshard", slots = 2 }'
        (row,) = self.hunt(engine, "--tokens", 1000, status=1)
        (replayed,) = self.json_of("run", "found.toml", status=1)["results"]
        self.assertEqual((row["verdict"], row["cause"]), ("dependent", "capacity"))
        self.assertEqual(replayed["findings"], row["findings"])

    def test_the_same_seed_finds_the_same_failure(self):
        texts = []
        for more in (["--seed", 5], ["--seed", 5, "--threads", 1], ["--seed", 6]):
            self.hunt(TINY + '[[engine]]\nkernels = "adaptive"', "--tokens", 1000, *more, status=1)
            texts.append((self.folder / "found.toml").read_text())
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])

    def test_a_limit_that_was_never_reached_is_no_pass(self):
        (row,) = self.hunt(
            TINY + '[[engine]]\ncapacity = { policy = "gshard", slots = 5000 }', "--tokens", 100, status=1
        )
        self.assertEqual(row["verdict"], "inconclusive")

    def test_it_does_not_overwrite_its_input(self):
        self.refuses("would replace an input", "hunt", self.write("s.toml", TINY), "--out", "s.toml")


if __name__ == "__main__":
    unittest.main()
