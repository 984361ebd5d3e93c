import os
import pty
import resource
import signal
import subprocess
import unittest

from support import COBATCH, SMALL, CliTest, environment

ENGINES = """
[[engine]]
name = "dropless"
[[engine]]
name = "capacity 1.0"
capacity = { policy = "megatron", factor = 1.0 }
expect = "dependent"
cause = "capacity"
[[engine]]
name = "adaptive kernels"
kernels = "adaptive"
expect = "dependent"
"""


class Run(CliTest):
    def test_the_three_verdicts(self):
        found = [(row["verdict"], row["cause"], row["passed"]) for row in self.results(SMALL + ENGINES)]
        self.assertEqual(
            found, [("invariant", None, True), ("dependent", "capacity", True), ("dependent", "kernel", True)]
        )

    def test_an_unexpected_verdict_fails(self):
        self.write("s.toml", SMALL + '[[engine]]\nkernels = "adaptive"')
        self.assertIn("expected invariant, found dependent", self.cobatch("run", "s.toml", status=1).stdout)

    def test_generate_gives_the_hash_of_run(self):
        for kernels, row in zip(("invariant", "adaptive"), self.results(SMALL + ENGINES)[::2]):
            for more in ([], ["--logits"], ["--isa", "scalar", "--threads", 3]):
                request = ["--model", "tiny", "--tokens", "17,4,99,23", "--max-tokens", 3, "--kernels", kernels]
                alone = self.json_of("generate", *request, *more)
                self.assertEqual((alone["hash"], alone["answer_hash"]), (row["hash"], row["answer_hash"]))

    def test_the_replay_command_replays_one_case_whatever_the_names_hold(self):
        self.write("it's $x.toml", SMALL + """[[engine]]\nname = "-a'; touch hacked #"\nkernels = "adaptive"\n""")
        finding = self.json_of("run", "it's $x.toml", status=1)["results"][0]["findings"][0]
        replay = subprocess.run(
            finding["replay"], shell=True, cwd=self.folder, env=environment(), capture_output=True, text=True
        )
        self.assertRegex(replay.stdout, r"dependent +kernel +1/1")
        self.assertIn(finding["case_label"], replay.stdout)
        self.assertFalse((self.folder / "hacked").exists())

    def test_a_bom_crlf_and_letter_case_give_the_clean_result(self):
        messy = "\ufeff" + (SMALL + ENGINES).replace("\n", "\r\n")
        for word in ("tiny", "megatron", "copies", "dependent", "capacity", "adaptive"):
            messy = messy.replace(f'"{word}"', f'"{word.upper()}"')
        self.assertEqual(self.results(messy), self.results(SMALL + ENGINES))

    def test_bad_input_stops_before_anything_runs(self):
        self.write("suite/a.toml", SMALL)
        self.write("suite/b.toml", SMALL + "postion = 1")
        self.refuses("suite/b.toml:10: unknown key 'postion'; did you mean 'position'?", "run", "suite")
        self.refuses("cannot write", "run", "suite/a.toml", "--json", "missing/out.json")
        self.refuses("No such file", "run", "absent.toml")
        self.refuses("did you mean 'default'?", "run", "suite/a.toml", "--engine", "defaul")
        self.refuses("there is no case 9", "run", "suite/a.toml", "--case", 9)
        self.refuses("--threads must be a whole number", "run", "suite/a.toml", "--threads", "0")
        self.refuses("did you mean 'run'?", "rnu")
        self.refuses("token id 256 is outside", "generate", "--model", "tiny", "--tokens", "1,256")
        self.refuses("'-1' is not a token id", "generate", "--model", "tiny", "--tokens", "1,-1")
        self.refuses("the limit is", "run", self.write("big.toml", "#" * (17 << 20)))

    def test_other_exit_statuses(self):
        (self.folder / "empty").mkdir()
        self.refuses("nothing ran", "run", "empty", status=4)
        foreign = "avx2" if os.uname().machine == "aarch64" else "neon"
        self.refuses("cannot run " + foreign, "run", self.write("s.toml", SMALL), "--isa", foreign, status=3)

    def test_threads_that_were_not_granted_are_inconclusive(self):
        row = self.results(SMALL + "threads = 3", status=1, env={"OMP_THREAD_LIMIT": "2"})[0]
        self.assertEqual(row["verdict"], "inconclusive")

    def test_a_failed_write_keeps_the_old_file(self):
        def fill_the_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        old = self.write("old.json", "old")
        self.cobatch("run", self.write("s.toml", SMALL), "--json", old, status=3, preexec_fn=fill_the_disk)
        self.assertEqual(old.read_text(), "old")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["old.json", "s.toml"])

    def test_colour_only_on_a_terminal_without_no_color(self):
        def on_terminal(**variables):
            reader, writer = pty.openpty()
            subprocess.run(
                [COBATCH, "run", scenario], stdout=writer, env=environment(TERM="xterm", **variables), check=True
            )
            text = os.read(reader, 1 << 16)
            os.close(reader)
            os.close(writer)
            return text

        scenario = self.write("s.toml", 'title = "\\u001b[2J"' + SMALL)
        self.assertIn(b"\x1b[", on_terminal())
        self.assertNotIn(b"\x1b", on_terminal(NO_COLOR="1"))
        self.assertNotIn("\x1b", self.cobatch("run", scenario).stdout)

    def test_bench_reports_rates(self):
        rates = self.json_of("bench", "--model", "tiny", "--prompt", 5, "--batch", 3, "--max-tokens", 2, "--trace")
        self.assertGreater(rates["prefill_tokens_per_s"], 0)
        self.assertGreater(rates["decode_tokens_per_s"], 0)
        self.assertEqual(rates["cache_bytes"], 3 * 7 * 2 * 2 * 32 * 2)

    def test_help_has_examples(self):
        for command in ([], ["run"], ["generate"], ["bench"]):
            self.assertIn("Examples:", self.cobatch(*command, "--help").stdout)


class Threads(CliTest):
    def test_rows_that_are_hashed_on_several_threads_keep_their_hashes(self):
        scenario = "[model]\npreset = 'tiny'\nlayers = 1\n[[batch]]\nrequests = ['a', 'b']\n"
        scenario += "".join(f"[[probe]]\nname = '{name}'\nlength = 270\nmax_tokens = 2\n" for name in "ab")
        one, three = (self.results(scenario, "--threads", threads) for threads in (1, 3))
        self.assertEqual(one, three)


if __name__ == "__main__":
    unittest.main()
