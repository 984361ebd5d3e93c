"""Runs scenarios on mock servers."""

from mock_server import METRIC, Mock
from support import CliTest

CASES = """
[[probe]]
length = 12
max_tokens = 8
[vary]
batch_size = [2, 4]
position = "last"
neighbours = "random"
"""
ALONE = CASES.replace("[2, 4]", "1")


def from_four(amount):
    return lambda step: amount * (len(step.running) >= 4)


def notes_of(row):
    return {note["topic"]: note["text"] for note in row["findings"][0]["notes"]}


class ServerTest(CliTest):
    def mock(self, api, **options):
        server = Mock(api, **options)
        self.addCleanup(server.close)
        return server

    def engine(self, server, keys=""):
        metric = f', metric = "{METRIC}"' if server.api == "openai" and not server.quirks.get("no_gauge") else ""
        return f'[[engine]]\nserver = {{ url = "{server.url}", api = "{server.api}"{metric}{keys} }}\n'

    def row(self, server, *arguments, cases=CASES, keys="", status=1, **options):
        (row,) = self.results(cases + self.engine(server, keys), *arguments, status=status, **options)
        return row

    def expect(self, verdict, remark, server, *arguments, **options):
        row = self.row(server, *arguments, status=int(verdict != "invariant"), **options)
        self.assertEqual(row["verdict"], verdict, row["remarks"])
        self.assertIn(remark, "\n".join(row["remarks"]))
        return row

    def fails(self, cause, server, *arguments, **options):
        row = self.row(server, *arguments, status=3, **options)
        self.assertIn(cause, row["error"])
        self.assertEqual((row["passed"], row["verdict"] == "invariant"), (False, False))
        return row
