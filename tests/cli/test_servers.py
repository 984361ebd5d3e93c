"""Verdicts on mock servers of every API."""

import csv
import itertools
import json
import random
import shutil
import socket
import subprocess
import time
import unittest

from mock_server import APIS, METRIC, Mock, listed
from support import NASTY, SMALL, CliTest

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
KEY = {"SECRET": "sk-0123456789abcdef"}


def from_four(amount):
    return lambda step: amount * (len(step.running) >= 4)


def last_token_from_four(amount):
    """Gives the same answer in whichever step the fourth request arrives."""
    met = set()

    def shift(step):
        if len(step.running) >= 4:
            met.add(id(step.job))
        return amount * (id(step.job) in met and len(step.job.steps) == step.job.length - 1)

    return shift


def after(calls, intercept):
    """Lets this many completions through first."""
    counter = itertools.count()
    return lambda handler, body: next(counter) >= calls and intercept(handler, body)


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


class EveryApi:
    api = None

    def test_invariant(self):
        row = self.expect("invariant", "showed running at once: 4", self.mock(self.api))
        self.assertEqual((row["target"], row["sight"], row["model"], row["cases_run"]), ("server", "logits", "toy", 4))

    def test_dependent_in_the_last_bit(self):
        row = self.expect(
            "dependent",
            "batch_size: nothing changes at 2; logprobs change at 4",
            self.mock(self.api, shift=from_four(1e-15)),
        )
        self.assertEqual((row["causes"], row["depth"], row["distinct_answers"]), (["batch"], "logits", 1))

    def test_dependent_at_a_near_tie(self):
        row = self.expect("dependent", "tokens change at 4", self.mock(self.api, shift=from_four(0.2)))
        self.assertIn("Alone it led by 0.12: a near tie", notes_of(row)["answer"].replace("0.13", "0.12"))
        self.assertGreater(row["distinct_answers"], 1)

    def test_noisy(self):
        row = self.expect("nondeterministic", "", self.mock(self.api, shift=lambda step: random.random() * 1e-6))
        self.assertEqual(row["cases_run"], 0)

    def test_serialising(self):
        # It would be dependent if it ever batched.
        server = self.mock(self.api, slots=1, shift=lambda step: len(step.running) * 1e-3)
        self.expect("inconclusive", "batch_size 2 never happened", server)

    def test_overloaded_for_a_while(self):
        statuses = iter([429, 503])

        def refuse(handler, body):
            status = next(statuses, None) if len(server.jobs) >= 5 else None
            return status and handler.reply(status, {"error": {"message": "later"}})

        server = self.mock(self.api, intercept=refuse, shift=from_four(1e-6))
        self.expect("dependent", "logprobs change at 4", server)
        self.assertIsNone(next(statuses, None))

    def test_cut_off_mid_reply(self):
        def cut(handler, body):
            return len(server.jobs) >= 14 and handler.reply(200, '{"choices": [', missing=100)

        server = self.mock(self.api, intercept=cut)
        row = self.fails("cut off after 13 bytes", server, cases=CASES + "draws = 9\n")
        self.assertGreater(row["cases_run"], 0)

    def test_a_reply_of_another_shape(self):
        self.fails(
            "does not fit the API", self.mock(self.api, intercept=lambda handler, _: handler.reply(200, {"a": 1}))
        )

    def test_without_a_gauge_nothing_shows_overlap(self):
        self.expect("inconclusive", "does not say how many requests", self.mock(self.api, no_gauge=True))

    def test_null_floored_and_placeholder_values_are_no_evidence(self):
        for value in (None, -9999.0, 0.0):
            self.expect("inconclusive", "no usable logprobs", self.mock(self.api, mangle=lambda *_, value=value: value))

    def test_text_prompts(self):
        server = self.mock(self.api)
        self.expect("invariant", "", server, cases=CASES.replace("length = 12", 'prompt = "Où est la gare"'))
        self.assertIn(
            list("Où est la gare".encode()) if self.api == "openai" else [2, 3, 2, 4],
            [job.prompt for job in server.jobs],
        )


class LlamaCpp(EveryApi, ServerTest):
    api = "llama.cpp"


class Vllm(EveryApi, ServerTest):
    api = "vllm"


class Sglang(EveryApi, ServerTest):
    api = "sglang"


class OpenAi(EveryApi, ServerTest):
    api = "openai"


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


class Client(ServerTest):
    def test_overloaded_for_good(self):
        server = self.mock("vllm", intercept=after(3, lambda handler, _: handler.reply(429, {"message": "slow down"})))
        self.fails("still overloaded after 6 tries", server)
        self.assertEqual(len(server.posts()), 3 + 6)

    def test_one_refusal_reruns_the_whole_group_after_the_pause_asked_for(self):
        calls = []

        def refuse_the_latecomer(handler, body):
            calls.append((body["max_tokens"], time.monotonic()))
            return [length for length, _ in calls[4:]] == [10, 8] and handler.reply(503, "busy", {"Retry-After": 1})

        server = self.mock("openai", intercept=refuse_the_latecomer, pace=0.01)
        self.expect("invariant", "", server, cases=CASES.replace("[2, 4]", "2") + "arrival = 2\n")
        self.assertEqual([length for length, _ in calls[4:8]], [10, 8, 10, 8])
        self.assertGreater(calls[6][1] - calls[5][1], 1)

    def test_dead_slow_garbled_and_endless(self):
        with socket.socket() as reserved:  # ours, and not listening
            reserved.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
            self.fails("cannot connect", self.mock("vllm"), "--server", url)
            self.fails("did not start within 0.3 s", self.mock("vllm"), "--server", url, "--wait", 0.3)
        self.fails("timed out", self.mock("vllm", pace=1), "--reply-timeout", 0.3)
        for cause, content in (
            ("not valid JSON: <html>", "<html>"),
            ("not valid JSON", "[" * 100_000),
            ("exceed 64 MiB", " " * (65 << 20)),
            ("out of memory", {"error": {"message": "out of memory"}}),
            ("gave 1 tokens where 8", {"choices": [{"token_ids": [1]}]}),
            ("answered 0 of 1", {"choices": []}),
        ):
            self.fails(
                cause, self.mock("vllm", intercept=lambda handler, _, content=content: handler.reply(200, content))
            )

    def test_rows_before_a_failure_are_kept(self):
        broken = self.mock("vllm", intercept=lambda handler, _: handler.reply(500, "oops"))
        first, second = self.results(CASES + self.engine(self.mock("vllm")) + self.engine(broken), status=3)
        self.assertEqual(first["verdict"], "invariant")
        self.assertIn("status 500: oops", second["error"])
        first, second = self.json_of(
            "hunt", "s.toml", "--out", "found.toml", "--requests", 60, "--concurrency", 4, status=3
        )["results"]
        self.assertEqual((first["passed"], "oops" in second["error"]), (True, True))

    def test_it_waits_for_a_server_that_is_loading(self):
        # More refusals than backing off would take.
        self.expect("invariant", "", self.mock("llama.cpp", loading=7), "--wait", 60)

    def test_it_contacts_nothing_else(self):
        other = self.mock("vllm")
        moved = self.mock(
            "vllm", intercept=lambda handler, _: handler.reply(307, "", {"Location": other.url + handler.path})
        )
        self.fails("redirects are not followed", moved)
        self.expect("invariant", "", self.mock("vllm"), env={"http_proxy": other.url, "no_proxy": "", "NO_PROXY": ""})
        self.assertEqual(other.log, [])

    def test_concurrency(self):
        server = self.mock("sglang")
        self.expect("invariant", "2 cases skipped: --concurrency allows 3", server, "--concurrency", 3)
        self.assertEqual(max(len(listed(body["input_ids"])) for body in server.posts()), 2)

    def test_a_key_goes_only_where_the_command_line_says(self):
        named, chosen = self.mock("vllm"), self.mock("vllm")
        self.write("s.toml", CASES + self.engine(named))
        done = self.cobatch("run", "s.toml", "--api-key-env", "SECRET", env=KEY, status=2)
        self.assertIn("needs --server", done.stderr)
        self.expect("invariant", "", named, "--server", chosen.url, "--api-key-env", "SECRET", env=KEY)
        self.assertEqual(named.log, [])
        self.assertEqual({header for _, header, _ in chosen.log}, {"Bearer " + KEY["SECRET"]})
        for value in ("", "a\r\nHost: b"):
            self.cobatch(
                "run", "s.toml", "--server", chosen.url, "--api-key-env", "SECRET", env={"SECRET": value}, status=2
            )

    def test_a_command_is_not_given_the_key(self):
        server = self.mock("vllm")
        command = json.dumps(["sh", "-c", 'echo "${SECRET:-unset} $OTHER"'])
        options = "--server", server.url, "--api-key-env", "SECRET"
        scenario = f"{CASES}{self.engine(server)}[[engine]]\ncommand = {command}"
        self.assertIn("unset kept", self.results(scenario, *options, env=KEY | {"OTHER": "kept"}, status=3)[1]["error"])

    def test_a_key_that_the_server_repeats_is_never_written(self):
        def repeat(status, form):
            return lambda handler, _: handler.reply(status, form(handler.headers["Authorization"]))

        for status, options in (
            (3, {"intercept": repeat(401, lambda key: {"error": {"message": f"bad {key}"}})}),
            (3, {"intercept": repeat(200, lambda key: "x" * 280 + key)}),
            (0, {"name": KEY["SECRET"]}),
        ):
            server = self.mock("vllm", **options)
            self.write("s.toml", CASES + self.engine(server))
            done = self.cobatch(
                "run",
                "s.toml",
                "--server",
                server.url,
                "--api-key-env",
                "SECRET",
                "--json",
                "r",
                env=KEY,
                status=status,
            )
            written = done.stdout + done.stderr + (self.folder / "r").read_text()
            self.assertIn("[key]", written)
            self.assertNotIn("sk-01", written)

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl")
    def test_tls_is_verified(self):
        for name, address in (("right", "127.0.0.1"), ("wrong", "127.0.0.2")):
            command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock -keyout {name}.key -out {name}.pem"
            subprocess.run(
                [*command.split(), "-addext", f"subjectAltName=IP:{address}"],
                cwd=self.folder,
                check=True,
                capture_output=True,
            )
        right, wrong = (
            self.mock("sglang", pace=0.01, tls=(self.folder / f"{n}.pem", self.folder / f"{n}.key"))
            for n in ("right", "wrong")
        )
        self.fails("certificate cannot be verified", right)
        self.fails("certificate cannot be verified", wrong, "--ca-file", "wrong.pem")
        self.expect("invariant", "", right, "--ca-file", "right.pem")

    def test_bad_input(self):
        server = self.mock("llama.cpp")
        url = f'url = "{server.url}"'
        for message, engine in (
            ("needs 'api'", f"server = {{ {url} }}"),
            ("no 'url'", 'server = { api = "vllm" }'),
            ("must look like", 'server = { url = "file:///scenario", api = "vllm" }'),
            ("cannot hold a user", f'server = {{ {url.replace("//", "//me:word@")}, api = "vllm" }}'),
            ("unknown key 'api_key_env'", f'server = {{ {url}, api = "vllm", api_key_env = "HOME" }}'),
            ("'chat' needs", f'server = {{ {url}, api = "vllm", chat = true }}'),
            ("a JSON object", f'server = {{ {url}, api = "vllm", extra = "[]" }}'),
            ("'kernels' cannot go with 'server'", f'server = {{ {url}, api = "vllm" }}\nkernels = "adaptive"'),
        ):
            self.refuses(message, "run", self.write("s.toml", "[[engine]]\n" + engine))
        self.refuses("--api NAME", "run", "--server", server.url)
        self.refuses("--flush-cache works only", "run", "--server", server.url, "--api", "llama.cpp", "--flush-cache")
        self.refuses("has a 'server'", "run", self.write("s.toml", SMALL), "--server", server.url)
        two = self.write("s.toml", self.engine(server) + self.engine(self.mock("vllm")))
        self.refuses("several different URLs", "run", two, "--server", server.url)
        self.assertEqual(server.log, [])
        self.fails("vocabulary ends at 299", server, cases="[[probe]]\ntokens = [300]\n")

    def test_extra_fields_are_sent_but_replace_none_of_ours(self):
        server = self.mock("openai")
        self.expect("invariant", "", server, keys=""", extra = '{"user": "me", "temperature": 2}'""")
        self.assertEqual({(body["user"], body["temperature"]) for body in server.posts()}, {("me", 0)})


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
