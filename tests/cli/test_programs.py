"""Engines behind the step protocol: our own, and small programs that misbehave."""

import json
import sys
import unittest

from support import CliTest

SCHEDULES = """
[model]
preset = "tiny"
[[probe]]
prompt = "a short question"
max_tokens = 7
temperature = 0.7
[vary]
batch_size = 3
position = "last"
neighbours = "random"
arrival = [0, 2]
cancel = 3
step_tokens = [9, 2048]
preempt = 4
draft = [0, 5]
teacher_forced = [false, true]
[[engine]]
"""
CASES = '[[probe]]\nlength = 5\nmax_tokens = 3\n[vary]\nbatch_size = [2, 5]\nposition = "last"\nneighbours = "random"\n'

# An engine of a few lines. The argument is a statement that may change `reply`.
TOY = """
import json, os, random, sys, time
for line in sys.stdin:
    message = json.loads(line)
    op, rows = message["op"], message.get("rows", [])
    reply = {"protocol": 1, "vocab": 256} if op == "hello" else {}
    sampled = [row["tokens"][len(row["tokens"]) - row["logits"] :] for row in rows]
    reply["rows"] = [{"logits": [[(token * 7 + i) % 256 / 8 for i in range(256)] for token in ids]} for ids in sampled]
    exec(sys.argv[1])
    print(json.dumps(reply), flush=True)
"""


def speak(*options):
    return f"[[engine]]\ncommand = {json.dumps(['cobatch', 'speak', '--model', 'tiny', '--threads', '1', *options])}\n"


class OwnEngine(CliTest):
    def test_it_gives_the_same_bits_through_the_protocol_under_every_schedule(self):
        direct, spoken = self.results(SCHEDULES + speak())
        self.assertEqual((spoken["target"], spoken["verdict"], spoken["sight"]), ("program", "invariant", "tensors"))
        direct["probes"][0]["text"] = None  # the protocol turns no ids into text
        for key in ("answer_hash", "probes", "cases", "axes"):
            self.assertEqual(spoken[key], direct[key])

    def test_it_names_the_same_first_op(self):
        adaptive = '[model]\npreset = "tiny"\n' + CASES + '[[engine]]\nkernels = "adaptive"\n'
        direct, spoken = self.results(adaptive + speak("--kernels", "adaptive"), status=1)
        self.assertEqual((spoken["verdict"], spoken["causes"]), ("dependent", ["batch"]))
        self.assertEqual([case["depth"] for case in spoken["cases"]], [case["depth"] for case in direct["cases"]])
        for key in ("position", "layer", "op"):
            self.assertEqual(spoken["findings"][0][key], direct["findings"][0][key])

    def test_accept_and_hunt(self):
        self.write("s.toml", CASES + speak())
        self.cobatch("accept", "s.toml", "--hardware", "here")
        self.cobatch("run", "s.toml", "--hardware", "here", "--require-hashes")
        self.cobatch("hunt", "s.toml", "--out", "found.toml", "--tokens", 300)
        self.write("s.toml", CASES + speak("--model-seed", "2"))
        self.assertIn("the recorded hash", self.cobatch("run", "s.toml", "--hardware", "here", status=1).stdout)

        self.write("s.toml", CASES + speak("--kernels", "adaptive"))
        self.cobatch("hunt", "s.toml", "--out", "found.toml", "--tokens", 2000, status=1)
        self.assertEqual(self.json_of("run", "found.toml", status=1)["results"][0]["verdict"], "dependent")

    def test_bad_messages_get_an_error_and_do_no_harm(self):
        def step(**row):
            return {"op": "step", "rows": [{"tokens": [1], "logits": 1, **row}]}

        bad = [
            step(request=1),
            step(position=1),
            step(tokens=[256]),
            step(tokens=[1] * 3),
            step(tokens=[]),
            step(logits=2),
        ]
        bad += [{"op": "dance"}, {"op": "reset", "lengths": [10**12]}, [], {"op": "step", "rows": step()["rows"] * 2}]
        lines = "".join(
            json.dumps(message) + "\n" for message in [step(), {"op": "reset", "lengths": [2]}, *bad, step()]
        )
        replies = self.cobatch("speak", "--model", "tiny", input=lines).stdout.splitlines()
        self.assertEqual(["error" in json.loads(reply) for reply in replies], [True, False, *[True] * len(bad), False])


class OtherPrograms(CliTest):
    def toy(self, statement, *arguments, cases=CASES, **options):
        self.write("deep/toy.py", TOY)
        self.write("deep/s.toml", f"{cases}[[engine]]\ncommand = {json.dumps([sys.executable, 'toy.py', statement])}\n")
        return self.json_of("run", "deep/s.toml", *arguments, **options)["results"][0]

    def test_logits_alone(self):
        row = self.toy("", cases=CASES + "pad_to = [1, 8]\n")
        self.assertEqual((row["verdict"], row["sight"], row["cases_skipped"]), ("invariant", "logits", 4))
        self.assertIn("runs ", self.cobatch("list", "deep").stdout)

    def test_the_cause_is_found_by_experiment(self):
        cases = CASES + "step_tokens = [3, 2048]\n"
        nudge = "for row, out in zip(rows, reply['rows']):\n  if out['logits'] and {}: out['logits'][0][0] += 0.001"
        for condition, causes in (
            ("len(rows) == 5", ["batch"]),
            ("0 < row['position'] < 5", ["schedule"]),
            ("0 < row['position'] < 5 and row['request'] > 0", ["unknown"]),
        ):
            self.assertEqual(self.toy(nudge.format(condition), cases=cases, status=1)["causes"], causes)

    def test_noise_and_nan_never_pass(self):
        self.assertEqual(
            self.toy("if rows: reply['rows'][0]['logits'][0][0] += random.random()", status=1)["verdict"],
            "nondeterministic",
        )
        row = self.toy("if rows: reply['rows'][0]['logits'][0][0] = None", status=1)
        self.assertIn("a probe's values are not finite", row["failures"])

    def test_a_hunted_file_runs_from_another_folder(self):
        self.toy("if len(rows) > 2: reply['rows'][-1]['logits'][0][0] += 0.001", status=1)
        self.cobatch("hunt", "deep/s.toml", "--out", "found.toml", status=1)
        self.assertEqual(self.json_of("run", "found.toml", status=1)["results"][0]["verdict"], "dependent")

    def test_failures_name_their_cause(self):
        for cause, statement in (
            ("at 'hello': it speaks protocol 2", "reply['protocol'] = 2"),
            ("at 'step': it ended with status 7", "if rows: sys.exit(7)"),
            ("it crashed", "if rows: os.abort()"),
            ("'loading...'", "print('loading...')"),
            ("at 'step': no memory", "if rows: reply = {'error': 'no memory'}"),
            ("'rows' must be a list of 2", "reply['rows'] = reply['rows'][:1]"),
            ("has 255 logits", "if rows: reply['rows'][0]['logits'][0].pop()"),
            ("8 hex digits", "if rows: reply['rows'][0]['logits'][0] = 'abc'"),
            ("are equal", "if rows: reply['rows'][0]['logits'][0] = [0] * 256"),
            ("'hashes' must be a list of 5", "reply['points'] = [{'op': 'mlp'}]"),
            ("context is 4", "reply['max_positions'] = 4"),
        ):
            self.assertIn(cause, self.toy(statement, status=3)["error"])
        self.assertIn("timed out", self.toy("time.sleep(60)", "--reply-timeout", 0.3, status=3)["error"])
        (row,) = self.results('[[engine]]\ncommand = ["./absent"]', status=3)
        self.assertIn("cannot be started: No such file", row["error"])

    def test_cases_before_a_failure_are_kept(self):
        row = self.toy("if len(rows) == 5: sys.exit(1)", status=3)
        self.assertEqual((row["cases_run"], row["verdict"], row["passed"]), (2, "inconclusive", False))


if __name__ == "__main__":
    unittest.main()
