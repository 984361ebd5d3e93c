import unittest

from support import CHECKPOINTS, CliTest


class Families(CliTest):
    def test_each_is_invariant_under_hunt(self):
        for checkpoint in sorted(CHECKPOINTS.iterdir()):
            with self.subTest(checkpoint.name):
                self.write("s.toml", f"[model]\npath = '{checkpoint}'")
                (row,) = self.json_of("hunt", "s.toml", "--out", "found.toml", "--tokens", 6000)["results"]
                self.assertGreater(row["hunt"]["comparisons"], 100)

    def test_each_has_one_hash_on_every_instruction_set(self):
        vary = "[[probe]]\nlength = 36\nmax_tokens = 4\n[vary]\nbatch_size = 2\nneighbours = 'random'\nisa = 'all'\n"
        rows = self.results(vary + "".join(f"[[engine]]\nmodel.path = '{path}'\n" for path in CHECKPOINTS.iterdir()))
        self.assertEqual([row["verdict"] for row in rows], ["invariant"] * 16)


if __name__ == "__main__":
    unittest.main()
