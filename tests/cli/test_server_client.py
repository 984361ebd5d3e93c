"""The HTTP client: its failures, limits, keys and TLS."""

import itertools
import json
import shutil
import socket
import subprocess
import time
import unittest

from mock_server import listed
from server_support import CASES, ServerTest
from support import SMALL

KEY = {"SECRET": "sk-0123456789abcdef"}


def after(calls, intercept):
    """Lets this many completions through first."""
    counter = itertools.count()
    return lambda handler, body: next(counter) >= calls and intercept(handler, body)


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


if __name__ == "__main__":
    unittest.main()
