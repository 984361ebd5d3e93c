"""Runs the real binary in a scratch folder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COBATCH = Path(os.environ.get("COBATCH", ROOT / "build/cobatch")).resolve()
CHECKPOINTS = ROOT / "tests/fixtures/checkpoints"

SMALL = """
[model]
preset = "tiny"
[[probe]]
tokens = [17, 4, 99, 23]
max_tokens = 3
[vary]
batch_size = [2, 5]
neighbours = ["random", "copies"]
"""


def environment(**more):
    """Without the variables that make the binary write to a CI service."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "NO_COLOR"))}
    return {**kept, "PATH": f"{COBATCH.parent}:{kept['PATH']}", **more}


class CliTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def cobatch(self, *arguments, status=0, env=None, **options):
        command = [COBATCH, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=environment(**env or {}), capture_output=True, text=True, **options
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def shell(self, command):
        subprocess.run(command, shell=True, cwd=self.folder, env=environment(), check=True)

    def json_of(self, *arguments, **options):
        self.cobatch(*arguments, "--json", "out.json", **options)
        return self.read_json("out.json")

    def read_json(self, name):
        return json.loads((self.folder / name).read_text())

    def results(self, scenario, *arguments, **options):
        self.write("s.toml", scenario)
        return self.json_of("run", "s.toml", *arguments, **options)["results"]

    def refuses(self, message, *arguments, status=2):
        done = self.cobatch(*arguments, status=status)
        self.assertIn(message, done.stderr)
        self.assertEqual(done.stdout, "")


NASTY = "=cmd|'x'!A1 <script>document.title='x'</script> ]]> `a` [b](c) @d\\n::error::e \\u0007\\uFFFF"

# Fails twice, and has something for every figure.
SHOWCASE = f"""
title = "{NASTY}"
{SMALL}
[[engine]]
name = "{NASTY}"
kernels = "adaptive"
[[engine]]
name = "limited"
capacity = {{ policy = "megatron", factor = [0.5, 4] }}
"""
