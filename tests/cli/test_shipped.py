import subprocess
import sys
import unittest

from support import ROOT, CliTest


class Shipped(CliTest):
    def test_the_scenarios_pass_and_show_what_they_teach(self):
        results = self.json_of("run", ROOT / "scenarios", "--require-hashes")["results"]
        rows = {(row["scenario"].rsplit("/", 1)[1], row["engine"]): row for row in results}

        flipped = {
            note["topic"]: note["text"] for note in rows["dense-and-moe.toml", "MoE, adaptive"]["findings"][0]["notes"]
        }
        self.assertIn("replaces expert", flipped["experts"])
        self.assertEqual(rows["dense-and-moe.toml", "dense, adaptive"]["distinct_answers"], 1)

        steady, unsteady = (rows["thousand-runs.toml", name] for name in ("invariant", "adaptive"))
        self.assertEqual((steady["cases_run"], steady["distinct_answers"]), (1000, 1))
        self.assertGreater(unsteady["distinct_answers"], 1)

    def test_the_documents_are_fresh(self):
        self.assertEqual(subprocess.run([sys.executable, ROOT / "results/update.py", "--check"]).returncode, 0)


if __name__ == "__main__":
    unittest.main()
