"""Has other people's tools judge what cobatch writes and installs. './dev test outside' installs them and runs this."""

import html
import json
import re
import shutil
import subprocess
import unittest

import jsonschema
import junitparser
import tomllib
from support import COBATCH, ROOT, SHOWCASE, CliTest

# Loads the page in a frame of a given width, and reports what the browser made of it.
PROBE = """<body><script>
function measure(frame) {
  const page = frame.contentDocument, style = frame.contentWindow.getComputedStyle(page.body);
  const visible = [...page.querySelectorAll('details[open] figure, section > .figures figure')];
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    figures: visible.filter(figure => figure.offsetHeight > 40).map(figure => figure.firstChild.textContent),
    background: style.backgroundColor, ink: style.color, heading: page.querySelector('h2').textContent,
    marks: page.querySelectorAll('mark').length, foreign: page.querySelectorAll('script, [src], [href]').length});
}</script><iframe width=%d height=3000 onload="measure(this)" srcdoc="%s"></iframe>"""


def tool(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Outside(CliTest):
    def showcase(self, option):
        self.cobatch("run", self.write("s.toml", SHOWCASE), option, "report", status=1)
        return self.folder / "report"

    @unittest.skipUnless(shutil.which("chromium"), "needs chromium")
    def test_the_page_in_a_browser(self):
        page = html.escape(self.showcase("--html").read_text())
        for width, dark in ((1200, False), (360, True)):
            probe = self.write("probe.html", "<meta charset=utf-8>" + PROBE % (width, page))
            options = [
                "--headless",
                "--no-sandbox",
                "--disable-background-networking",
                f"--user-data-dir={self.folder}/profile",
            ]
            dom = tool(
                "chromium",
                *options,
                f"--blink-settings=preferredColorScheme={int(not dark)}",
                "--dump-dom",
                probe.as_uri(),
                stderr=subprocess.DEVNULL,
            )
            seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
            background, ink = (sum(map(int, re.findall(r"\d+", seen[key]))) for key in ("background", "ink"))
            self.assertGreater((ink - background) * (1 if dark else -1), 500)
            self.assertEqual((seen["overflow"], seen["foreign"], seen["marks"]), (0, 0, 2))
            self.assertIn("<script>", seen["heading"])
            for caption in (
                "batch size and position",
                "how it spreads",
                "two answers",
                "capacity line",
                "by capacity factor",
            ):
                self.assertIn(caption, " ".join(seen["figures"]))

    def test_junit(self):
        cases = [case for suite in junitparser.JUnitXml.fromfile(str(self.showcase("--junit"))) for case in suite]
        self.assertEqual([case.is_passed for case in cases], [False, False, True])
        self.assertEqual(len({case.name for case in cases}), 3)
        self.assertIn("expected invariant", cases[1].result[0].text)

    def test_the_schema_agrees_with_the_parser(self):
        schema = json.loads(self.cobatch("schema").stdout)
        for path in [*ROOT.glob("scenarios/**/*.toml"), *ROOT.glob("examples/servers/*.toml")]:
            jsonschema.validate(tomllib.loads(path.read_text()), schema)
        for wrong in ({"titel": "x"}, {"vary": {"batch_size": [0]}}, {"engine": [{"kernels": "fast"}]}):
            self.assertRaises(jsonschema.ValidationError, jsonschema.validate, wrong, schema)

    @unittest.skipUnless(shutil.which("actionlint"), "needs actionlint")
    def test_the_workflows(self):
        self.assertEqual(tool("actionlint", *ROOT.glob("examples/ci/github*.yml")), "")

    def test_the_package_works_outside_the_checkout(self):
        tool("cpack", "-B", self.folder, cwd=COBATCH.parent)
        tool("dpkg-deb", "--extract", *self.folder.glob("*.deb"), self.folder / "root")
        prefix = self.folder / "root/usr"
        for arguments in (
            ["init"],
            ["run", "cobatch.toml"],
            ["run", prefix / "share/cobatch/scenarios/written-by-hand.toml", "--require-hashes"],
        ):
            tool(prefix / "bin/cobatch", *arguments, cwd=self.folder)

        tool(
            "cmake",
            "-S",
            prefix / "share/cobatch/examples/link-the-engine",
            "-B",
            self.folder / "user",
            "-G",
            "Ninja",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        )
        tool("cmake", "--build", self.folder / "user")
        expected = self.json_of("generate", "--model", "tiny", "--tokens", "17,4,99,23", "--max-tokens", 4)["generated"]
        self.assertEqual(list(map(int, tool(self.folder / "user/answer").split())), expected)


if __name__ == "__main__":
    unittest.main()
