"""Verdicts on mock servers of every API."""

import random
import unittest

from server_support import CASES, ServerTest, from_four, notes_of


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


if __name__ == "__main__":
    unittest.main()
