#!/usr/bin/env python3
"""Regenerates the parts of the documents that cobatch prints. With --check, fails if one is stale.

Such a part stands between '<!-- KIND: cobatch ARGUMENTS -->' and '<!-- end -->'. KIND is 'tables' for the tables of
a Markdown report, 'text' for all of standard output, or 'console N' for its first N lines as a code block.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PART = re.compile(r"(<!-- (tables|text|console \d+): (\w+) (.*?) -->\n).*?(<!-- end -->)", re.S)


def output_of(program: str, *arguments: str) -> str:
    build = Path(os.environ.get("COBATCH", ROOT / "build/cobatch")).resolve().parent
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    path = build / program if program == "cobatch" else build / "tests" / program
    return subprocess.run(
        [path, *arguments], cwd=ROOT, env=variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def regenerate(part: re.Match[str]) -> str:
    start, kind, program, arguments, end = part.groups()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.md")
        text = output_of(program, *shlex.split(arguments), *(["--markdown", str(report)] if kind == "tables" else []))
        if kind == "tables":
            text = "\n".join(re.findall(r"(?:^\|.*\n)+", report.read_text(), re.M))
    if kind.startswith("console"):
        text = "```text\n" + "".join(text.splitlines(keepends=True)[: int(kind.split()[1])]) + "```\n"
    return f"{start}{text.rstrip()}\n{end}"


def main() -> int:
    fresh = {ROOT / "docs/scenario.schema.json": output_of("cobatch", "schema")}
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")]:
        fresh[path] = PART.sub(regenerate, path.read_text())
    stale = [path for path, text in fresh.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if "--check" in sys.argv:
            print(f"{path.relative_to(ROOT)} is stale; run ./dev results")
        else:
            path.write_text(fresh[path])
    return 1 if stale and "--check" in sys.argv else 0


if __name__ == "__main__":
    sys.exit(main())
