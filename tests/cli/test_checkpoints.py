import json
import math
import shutil
import struct
import unittest

from support import CHECKPOINTS, CliTest

FAMILIES = sorted(path.name for path in CHECKPOINTS.iterdir())


class Families(CliTest):
    def test_logits_and_greedy_tokens_match_transformers(self):
        self.assertEqual(len(FAMILIES), 16)
        for name in FAMILIES:
            expected = json.loads((CHECKPOINTS / name / "expected.json").read_text())
            for case in expected["cases"]:
                with self.subTest(name, length=len(case["tokens"])):
                    request = ["--model", CHECKPOINTS / name, "--tokens", case["tokens"], "--max-tokens", 8]
                    found = self.json_of("generate", *request, "--logits")
                    self.assertEqual(found["generated"], case["greedy"])
                    for row, exact in zip(found["logits"], case["logits"], strict=True):
                        self.assertLess(math.dist(row, exact) / math.hypot(*exact), 3 * expected["bf16_error"])

    def test_a_path_is_relative_to_the_scenario(self):
        shutil.copytree(CHECKPOINTS / "olmoe", self.folder / "suite/model")
        self.write(
            "suite/s.toml", '[model]\npath = "model"\n[[probe]]\nlength = 3\nmax_tokens = 2\n[vary]\nbatch_size = 2'
        )
        row = self.json_of("run", "suite")["results"][0]
        self.assertEqual((row["verdict"], row["seeded"]), ("invariant", False))


class Damage(CliTest):
    def copy(self, name):
        return shutil.copytree(CHECKPOINTS / name, self.folder / "model", dirs_exist_ok=True)

    def refuses_model(self, message, status=2, model="model"):
        self.refuses(message, "generate", "--model", model, "--tokens", "1", status=status)

    def edit_config(self, **settings):
        path = self.folder / "model/config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    def test_broken_weights(self):
        whole = (self.copy("mixtral") / "model.safetensors").read_bytes()
        size = struct.unpack("<Q", whole[:8])[0]

        def with_head(**changes):
            header = json.loads(whole[8 : 8 + size])
            header["lm_head.weight"] |= changes
            text = json.dumps(header).encode()
            return struct.pack("<Q", len(text)) + text + whole[8 + size :]

        for content, message in [
            (whole[:-1], "cut short"),
            (whole[:100], "cut short"),
            (b"", "cut short"),
            (whole + b"x", "too long"),
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git-lfs pointer"),
            (b"<!DOCTYPE html><html>", "not a safetensors file"),
            (whole[:8] + b"?" + whole[9:], "not valid JSON"),
            (with_head(shape=[256, 63]), "does not fit BF16"),
            (with_head(shape=[2**63, 2**63]), "does not fit BF16"),
            (with_head(shape=[64, 256]), "config.json calls for [256, 64]"),
            (with_head(dtype="I16"), "only BF16, F16 and F32"),
            (with_head(data_offsets=[2, 32770]), "starts at byte 2"),
            (with_head(data_offsets="x"), "needs a dtype"),
        ]:
            with self.subTest(message):
                self.write("model/model.safetensors", content)
                self.refuses_model(message)

    def test_config_and_weights_must_agree(self):
        self.copy("mixtral")
        self.edit_config(num_hidden_layers=1)
        self.refuses_model("has no place in the model")
        self.edit_config(num_hidden_layers=3)
        self.refuses_model("which the weights lack")

    def test_a_missing_shard_is_named(self):
        shard = sorted(self.copy("llama").glob("*.safetensors"))[1]
        shard.unlink()
        self.refuses_model(shard.name)

    def test_a_folder_without_weights_is_not_seeded_silently(self):
        (self.copy("mixtral") / "model.safetensors").unlink()
        self.refuses_model("there is no model.safetensors")

    def test_a_model_beyond_memory_is_refused_before_loading(self):
        self.copy("mixtral")
        self.edit_config(hidden_size=65536, intermediate_size=262144, num_hidden_layers=1000, head_dim=128)
        self.refuses_model("this machine has", status=3, model="model/config.json")

    def test_weights_with_nan_give_no_hash(self):
        path = self.copy("mixtral") / "model.safetensors"
        path.write_bytes(path.read_bytes()[:-2] + b"\xc0\x7f")
        self.refuses_model("NaN or infinity", status=3)


if __name__ == "__main__":
    unittest.main()
