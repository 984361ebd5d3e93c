"""Text in and text out."""

import html
import json
import shutil
import unittest

from support import CHECKPOINTS, CliTest

LETTERS = "abcdefghijklmnopqrstuvwxyz "
VARY = "[vary]\nbatch_size = 3\nneighbours = 'random'\n"


class Text(CliTest):
    def checkpoint(self, name="model", first_id=0, end_token=None):
        """Each letter is a token, and so is "th". The other ids are words of their own."""
        folder = shutil.copytree(CHECKPOINTS / "mixtral", self.folder / name, dirs_exist_ok=True)
        pieces = [f"<{i}>" for i in range(256)]
        pieces[first_id : first_id + len(LETTERS) + 1] = [*LETTERS, "th"]
        model = {"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": [["t", "h"]]}
        self.write(folder / "tokenizer.json", json.dumps({"model": model, "decoder": {"type": "Fuse"}}))
        self.write(folder / "generation_config.json", json.dumps({"eos_token_id": end_token or []}))
        return pieces

    def generate(self, *more, model="model"):
        return self.json_of("generate", "--model", model, "--max-tokens", 8, *more)

    def test_a_prompt_is_its_tokens_and_the_answer_is_words(self):
        pieces = self.checkpoint()
        found = self.generate("--prompt", "the cat")
        self.assertEqual(found["tokens"], [27, 4, 26, 2, 0, 19])
        self.assertEqual(found["hash"], self.generate("--tokens", found["tokens"])["hash"])
        self.assertEqual(found["text"], "".join(pieces[token] for token in found["generated"]))
        self.assertEqual(self.generate("--prompt", "é", model="tiny")["tokens"], [0xC3, 0xA9])

    def test_each_engine_has_its_own_tokenizer(self):
        self.checkpoint("one")
        self.checkpoint("other", first_id=100)
        models = {"path = 'one'": "one", "path = 'other'": "other", "preset = 'tiny'": "tiny"}
        engines = "".join(f"[[engine]]\nmodel.{key}\n" for key in models)
        rows = self.results(f"[[probe]]\nprompt = 'the cat'\nmax_tokens = 8\n{VARY}{engines}")
        for row, model in zip(rows, models.values(), strict=True):
            alone = self.generate("--prompt", "the cat", model=model)
            self.assertEqual((row["hash"], row["probes"][0]["text"]), (alone["hash"], alone["text"]))

    def test_every_report_shows_both_answers(self):
        self.checkpoint()
        self.write(
            "s.toml",
            "[model]\npath = 'model'\n[[probe]]\nprompt = 'the cat'\n[[engine]]\n"
            "capacity = { policy = 'megatron', factor = 0.5 }",
        )
        reports = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"]
        (row,) = self.json_of("run", "s.toml", *reports, status=1)["results"]
        notes = {note["topic"]: note["text"] for note in row["findings"][0]["notes"]}
        self.assertEqual(json.loads(notes["alone"]), row["probes"][0]["text"])
        self.assertNotEqual(notes["alone"], notes["batched"])
        for name in reports[1::2]:
            self.assertIn(notes["batched"][:20], html.unescape((self.folder / name).read_text()))

    def test_generation_stops_at_the_end_token(self):
        self.checkpoint()
        whole = self.generate("--prompt", "the cat")
        probe = f"[model]\npath = 'model'\n{VARY}draft = [0, 3]\nteacher_forced = [false, true]\n"
        probe += "[[probe]]\nprompt = 'the cat'\nmax_tokens = 8\n"
        self.write("s.toml", probe)
        self.cobatch("accept", "s.toml")

        end = whole["generated"][4]
        self.checkpoint(end_token=[end])
        short = whole["generated"][: whole["generated"].index(end) + 1]
        self.assertEqual(self.generate("--prompt", "the cat")["generated"], short)
        self.assertEqual(self.generate("--prompt", "the cat", "--ignore-eos"), whole)
        (row,) = self.results(probe, status=1)
        self.assertEqual((row["verdict"], row["probes"][0]["answer"]), ("invariant", short))
        self.assertIn("with ignore_eos = true", row["failures"][0])
        self.assertTrue(self.results(probe + "ignore_eos = true")[0]["recorded"])

    def test_prompts_from_a_file(self):
        scenario = f"[model]\npreset = 'tiny'\n{VARY}[[probe]]\nmax_tokens = 2\n"
        (typed,) = self.results(scenario + "prompt = 'one'\n[[probe]]\nmax_tokens = 2\nprompt = 'two'")
        self.write("p.txt", "\ufeffone\r\n\r\ntwo")
        self.write("p.jsonl", '"one"\n{"name": "second", "prompt": "two"}\n')
        for name, second in (("p.txt", "prompt-2"), ("p.jsonl", "second")):
            (row,) = self.results(scenario + f"prompts = '{name}'")
            self.assertEqual((row["hash"], row["probes"][1]["name"]), (typed["hash"], second))
        self.write("p.jsonl", '"one"\n"three"\n')
        self.assertNotEqual(self.results(scenario + "prompts = 'p.jsonl'")[0]["scenario_hash"], row["scenario_hash"])

    def test_bad_text_names_its_place(self):
        self.checkpoint()
        self.write("p.txt", "the cat\n" + "a" * 200_000)
        for probe, message in [
            ("prompts = 'p.txt'", "p.txt:2: 200000 prompt tokens"),
            ("prompts = 'missing.txt'", "s.toml:4: missing.txt"),
            ("prompts = 'p.txt'\nlength = 3", "leave out"),
            ("prompt = '?'", "s.toml:4: the prompt has no tokens"),
        ]:
            self.write("s.toml", f"[model]\npath = 'model'\n[[probe]]\n{probe}")
            self.refuses(message, "run", "s.toml")
        (self.folder / "model/tokenizer.json").unlink()
        self.refuses("text needs a tokenizer.json", "run", "s.toml")
        self.refuses("either --prompt or --tokens", "generate", "--model", "tiny")


if __name__ == "__main__":
    unittest.main()
