"""What a server's verdict rests on: the evidence and the axes, and how reports show it."""

import csv
import json
import random
import unittest

from mock_server import APIS
from server_support import ALONE, CASES, ServerTest, from_four, notes_of
from support import NASTY, SMALL


def last_token_from_four(amount):
    """Gives the same answer in whichever step the fourth request arrives."""
    met = set()

    def shift(step):
        if len(step.running) >= 4:
            met.add(id(step.job))
        return amount * (id(step.job) in met and len(step.job.steps) == step.job.length - 1)

    return shift


class Evidence(ServerTest):
    def test_a_probe_that_waits_behind_a_full_batch_was_not_in_it(self):
        cases = '[[probe]]\n[[request]]\n[[batch]]\nrequests = ["request", "request", "probe"]\n'
        self.expect("inconclusive", "not seen running beside", self.mock("sglang", slots=2), cases=cases)

    def test_a_gauge_that_counts_others_proves_nothing(self):
        # With the stranger, two requests seem to run at once.
        server = self.mock("vllm", slots=1, strangers=1)
        self.expect("inconclusive", "had not sent", server, cases=CASES.replace("[2, 4]", "2"))

    def test_logprobs_on_one_side_or_at_one_token_prove_nothing(self):
        for hides in (lambda s: len(s.running) > 1, lambda s: len(s.running) == 1, lambda s: s.job.steps):
            server = self.mock("sglang", mangle=lambda step, value, hides=hides: None if hides(step) else value)
            self.expect("inconclusive", "most tokens had no logprobs", server)

    def test_constant_and_rounded_logprobs(self):
        self.expect("inconclusive", "the same logprobs", self.mock("vllm", mangle=lambda *_: -1.5))
        self.expect("invariant", "four decimals", self.mock("vllm", mangle=lambda _, value: round(value, 4)))

    def test_noise_that_starts_late_is_not_dependence(self):
        server = self.mock("sglang", shift=lambda step: random.random() * 1e-6 * (len(server.jobs) > 3))
        self.assertGreater(self.expect("nondeterministic", "", server)["cases_run"], 0)

    def test_batches_that_differ_from_run_to_run_are_still_dependence(self):
        server = self.mock("sglang", shift=lambda step: random.random() * 1e-6 * (len(step.running) > 1))
        self.expect("dependent", "logprobs change at 2, 4", server)

    def test_tensors_cannot_be_cleared(self):
        (row,) = self.results(CASES + self.engine(self.mock("sglang")) + 'expect = { tensors = "invariant" }', status=1)
        self.assertEqual(row["failures"], ["tensors: expected invariant, found inconclusive"])

    def test_chat_that_gives_only_text(self):
        self.expect("inconclusive", "only answers were compared", self.mock("openai", no_logprobs=True), "--chat")
        server = self.mock("openai", no_logprobs=True, shift=last_token_from_four(0.2))
        row = self.expect("dependent", "", server, "--chat")
        self.assertEqual((row["sight"], row["distinct_answers"]), ("tokens", 2))
        self.assertIn("the text parts at character", notes_of(row)["answer"])

    def test_other_forms_of_the_apis(self):
        self.expect("invariant", "", self.mock("openai"), keys=", chat = true")
        self.expect("invariant", "", self.mock("openai", text_only=True))
        self.expect("invariant", "/get_load", self.mock("sglang", old=True))
        self.expect("dependent", "tokens change at 4", self.mock("vllm", old=True, shift=from_four(0.2)))


class Axes(ServerTest):
    def test_the_default_suite(self):
        server = self.mock("vllm")
        (row,) = self.json_of("run", "--server", server.url + "/v1/", "--api", "vllm")["results"]
        self.assertEqual((row["verdict"], row["cases_run"], row["cases_skipped"]), ("invariant", 51, 0))
        self.assertTrue(any(job.temperature and job.seed is None for job in server.jobs))

    def test_the_default_suite_crosses_1024_tokens_and_replays(self):
        server = self.mock("sglang", shift=lambda step: 1e-6 * (step.prefill_tokens > 1024), ignores_seeds=True)
        (row,) = self.json_of("run", "--server", server.url, "--api", "sglang", status=1)["results"]
        self.assertIn("neighbour_length: nothing changes at same; logprobs change at 160", row["remarks"])
        self.assertIn("24 cases skipped: the probe samples, and the server ignores seeds", row["remarks"][-1])
        self.assertIn("dependent", self.cobatch(*row["findings"][0]["replay"].split()[1:], status=1).stdout)

    def test_staggered_arrival(self):
        def joins(step):
            return 1e-6 * (len({len(job.steps) for job in step.running}) > 1)

        cases = CASES.replace("max_tokens = 8", "max_tokens = 32") + "arrival = [0, 3, -3]\n"
        self.expect(
            "dependent",
            "arrival: nothing changes at 0; logprobs change at 3, -3",
            self.mock("sglang", shift=joins),
            cases=cases,
        )

    def test_cold_against_warm(self):
        cases = CASES.replace("[2, 4]", "[1, 2]") + 'prefix_cache = ["off", "warm"]\n'
        for api in APIS[:3]:
            self.expect("invariant", "", self.mock(api), cases=cases)
            server = self.mock(api, shift=lambda step: 1e-6 * step.job.cached)
            row = self.expect(
                "dependent", "prefix_cache: nothing changes at off; logprobs change at warm", server, cases=cases
            )
            self.assertEqual(row["causes"], ["cache"])

    def test_copies_do_not_warm_each_others_cache(self):
        for api in APIS[:3]:
            server = self.mock(api, shift=lambda step: 1e-6 * step.job.cached)
            self.expect("invariant", "", server, cases=CASES.replace("random", "copies"))

    def test_a_cache_that_cannot_be_avoided_is_flushed_only_on_request(self):
        for api, route in (("vllm", "/reset_prefix_cache"), ("sglang", "/flush_cache")):
            server = self.mock(api, ignores_salt=True)
            self.expect("inconclusive", "see --flush-cache", server)
            self.assertEqual(server.posts(route), [])
            self.expect("invariant", "", server, "--flush-cache")

    def test_decode_against_prefill(self):
        cases = ALONE + "teacher_forced = [false, true]\n"
        for api in APIS[:3]:
            self.expect("invariant", "", self.mock(api), cases=cases)
            for amount, depth in ((1e-6, "logits"), (0.2, "tokens")):
                server = self.mock(api, shift=lambda step, amount=amount: amount * bool(step.job.steps))
                row = self.expect("dependent", "teacher_forced: nothing changes at false", server, cases=cases)
                self.assertEqual((row["causes"], row["depth"]), (["schedule"], depth))

    def test_what_a_server_cannot_do_is_skipped(self):
        server = self.mock("vllm")
        cases = CASES.replace('"random"', '["random", "crowding"]') + "threads = [1, 2]\n"
        row = self.expect("invariant", "the axis 'threads' is skipped", server, cases=cases)
        self.assertEqual((row["cases_run"], row["cases_skipped"]), (4, 12))
        row = self.row(server, "--require", "threads", cases=cases)
        self.assertEqual(row["failures"], ["'threads' is required, but was skipped"])
        self.expect("inconclusive", "nothing varied", server, cases=ALONE + "page_size = [1, 2]\n")

    def test_hunt_finds_shrinks_and_keeps_to_its_budget(self):
        server = self.mock("sglang", slots=8, shift=lambda step: 1e-6 * (len(step.running) >= 3))
        self.cobatch(
            "hunt", "--server", server.url, "--api", "sglang", "--out", "found.toml", "--requests", 400, status=1
        )
        self.assertEqual((self.folder / "found.toml").read_text().count("\ntokens = "), 3)
        self.assertEqual(self.json_of("run", "found.toml", status=1)["results"][0]["cause"], "batch")

        for slots, status, verdict in ((8, 0, "invariant"), (1, 1, "inconclusive")):
            server = self.mock("sglang", slots=slots)
            arguments = (
                "--server",
                server.url,
                "--api",
                "sglang",
                "--out",
                "no.toml",
                "--requests",
                60,
                "--concurrency",
                6,
            )
            (row,) = self.json_of("hunt", *arguments, status=status)["results"]
            self.assertEqual((row["verdict"], row["hunt"]["requests"]), (verdict, len(server.jobs)))
            self.assertIn(len(server.jobs), range(40, 61))


class Reports(ServerTest):
    def test_a_server_beside_the_reference_engine_in_every_format(self):
        server = self.mock("vllm", shift=from_four(0.2), name=json.loads(f'"{NASTY}"'))
        own = self.results(SMALL.replace("= 3\n", "= 12\n") + '[[engine]]\nname = "ours"\n')[0]
        scenario = (
            SMALL + '[[engine]]\nname = "ours"\n' + self.engine(server) + 'name = "theirs"\nexpect = "dependent"\n'
        )
        formats = ("junit", "markdown", "csv", "html")
        ours, theirs = self.results(
            scenario.replace("= 3\n", "= 12\n"), *(word for name in formats for word in (f"--{name}", name))
        )
        self.assertEqual((ours["hash"], ours["target"], theirs["portable"]), (own["hash"], "engine", False))
        texts = {name: (self.folder / name).read_text() for name in formats}
        for text in (*texts.values(), self.cobatch("report", "out.json").stdout):
            for word in ("ours", "invariant", "theirs", "dependent", "batch"):
                self.assertIn(word, text)
        self.assertNotIn("<script>", texts["html"])
        self.assertRegex(texts["html"], r"tiny \(seeded weights\) and .* \(server\)")
        self.assertEqual(
            [(row["target"], row["model"][:2]) for row in csv.DictReader(texts["csv"].splitlines())],
            [("engine", "ti"), ("server", "'=")],
        )

    def test_accept_and_diff_see_a_server_whose_bits_changed(self):
        base, same, changed = self.mock("vllm"), self.mock("vllm"), self.mock("vllm", shift=lambda step: 1e-9)
        self.write("s.toml", CASES + self.engine(base))
        for name, server in (("base", base), ("same", same), ("changed", changed)):
            self.cobatch("run", "s.toml", "--server", server.url, "--json", name)
        self.cobatch("diff", "base", "same")
        self.assertIn("only the bits changed", self.cobatch("diff", "base", "changed", status=1).stdout)
        self.cobatch("accept", "s.toml", "--hardware", "mock")
        self.cobatch("run", "s.toml", "--hardware", "mock", "--require-hashes", "--server", same.url)
        self.assertIn(
            "the recorded hash",
            self.cobatch("run", "s.toml", "--hardware", "mock", "--server", changed.url, status=1).stdout,
        )


if __name__ == "__main__":
    unittest.main()
