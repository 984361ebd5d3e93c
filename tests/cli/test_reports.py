import csv
import json
import unittest
from xml.etree import ElementTree

from support import SHOWCASE, CliTest

FORMATS = ("junit", "markdown", "csv", "html")


class Reports(CliTest):
    def setUp(self):
        super().setUp()
        self.write("a,b.toml", SHOWCASE)
        files = [part for name in FORMATS for part in (f"--{name}", name)]
        self.terminal = self.cobatch("run", "a,b.toml", "--json", "run.json", *files, status=1).stdout
        self.text = {name: (self.folder / name).read_text() for name in FORMATS}

    def test_every_report_follows_from_the_record(self):
        for name in FORMATS:
            self.assertEqual(self.cobatch("report", "run.json", f"--{name}", "again", status=1).stdout, self.terminal)
            self.assertEqual((self.folder / "again").read_text(), self.text[name])

    def test_the_terminal_table_fits_80_columns(self):
        lines = [line for line in self.terminal.splitlines()[1:] if line.endswith(("ok", "FAIL"))]
        self.assertEqual(len(lines), 3)
        self.assertLessEqual(max(map(len, lines)), 80)

    def test_text_stays_text(self):
        rows = list(csv.DictReader(self.text["csv"].splitlines()))
        self.assertEqual([row["verdict"] for row in rows], ["dependent", "dependent", "invariant"])
        self.assertTrue(rows[0]["engine"].startswith("'=cmd|"))
        self.assertNotIn("<script", self.text["html"])
        self.assertIn(r"| =cmd\|'x'\!A1 \<script\>", self.text["markdown"])
        failure = ElementTree.fromstring(self.text["junit"]).find("testsuite/testcase/failure")
        self.assertIn("op qkv", " ".join(failure.text.split()))

    def on_github(self, record):
        summary = self.write("summary.md", "earlier\n")
        variables = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
        lines = self.cobatch(
            "report", self.write("many.json", json.dumps(record)), status=1, env=variables
        ).stdout.splitlines()
        commands, resume = [], None
        for line in lines:
            if resume is None and line.startswith("::stop-commands::"):
                resume = f"::{line.split('::')[2]}::"
            elif resume is None:
                commands.append(line)
            elif line == resume:
                resume = None
        return commands, summary.read_text()

    def test_github_gets_annotations_and_a_summary_within_its_limits(self):
        record = json.loads((self.folder / "run.json").read_text())
        commands, summary = self.on_github(record)
        self.assertEqual(len(commands), 2)
        self.assertTrue(commands[1].startswith("::error file=a%2Cb.toml,line=16,title=cobatch%3A limited 0.5::"))
        self.assertTrue(summary.startswith("earlier\n## cobatch: 1 passed, 2 failed"))

        record["results"] = [
            record["results"][0] | {"scenario": f"{i}.toml", "ops": [], "cases": []} for i in range(900)
        ]
        commands, summary = self.on_github(record)
        self.assertEqual(len(commands), 10)
        self.assertLessEqual(len(summary.encode()), 1 << 20)
        self.assertIn("The rest does not fit", summary)

    def test_a_damaged_record_is_refused(self):
        for key, value, message in [
            ("verdict", "fine", "unknown verdict"),
            ("cases", [{"at": [9]}], "does not fit"),
            ("line", "x", "'line' cannot be"),
        ]:
            record = json.loads((self.folder / "run.json").read_text())
            record["results"][0][key] = value
            self.refuses(message, "report", self.write("bad.json", json.dumps(record)))
        self.refuses("not a record", "report", self.write("bad.json", "[]"))


if __name__ == "__main__":
    unittest.main()
