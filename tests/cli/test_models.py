"""Presets, changes to a model, the Hugging Face cache, and inspect."""

import json
import math
import shutil
import unittest

from support import CHECKPOINTS, CliTest

# Billions of parameters as transformers counts them: in all, active, and active less the embedding.
PUBLISHED = {
    "mixtral": (46.70, 12.88, 12.75),
    "qwen3-30b-a3b": (30.53, 3.35, 3.04),
    "olmoe": (6.92, 1.28, 1.18),
    "deepseek-v3": (671.03, 37.55, 36.63),
    "kimi-k2": (1026.41, 32.86, 31.69),
    "llama-4-maverick": (400.71, 17.18, 16.15),
    "gpt-oss-120b": (116.83, 5.71, 5.13),
    "gpt-oss-120b --set num_hidden_layers=24 --set num_local_experts=32": (20.91, 4.19, 3.61),
    "gemma-4-26b-a4b": (25.23, 3.82, 3.82),
}


class Inspect(CliTest):
    def inspect(self, model, *more):
        return self.json_of("inspect", "--model", *str(model).split(), *more)

    def test_parameters_are_the_published_ones(self):
        for model, expected in PUBLISHED.items():
            with self.subTest(model):
                counts = self.inspect(model, "--full-size")["parameters"]
                self.assertEqual(tuple(round(count / 1e9, 2) for count in counts.values()), expected)

    def test_a_preset_routes_as_its_model_does(self):
        shape = ["experts", "top_k", "groups", "kept_groups", "layers", "combinations"]
        for model in PUBLISHED:
            small, full = self.inspect(model), self.inspect(model, "--full-size")
            self.assertEqual([small["routing"][key] for key in shape], [full["routing"][key] for key in shape])
            self.assertLess(small["weight_bytes"]["bf16"], 1e9)
        k3 = self.inspect("kimi-k3-routing")["routing"]
        self.assertEqual((k3["experts"], k3["top_k"], k3["shared_width"]), (896, 16, 2 * k3["expert_width"]))

    def test_figures_of_mixtral(self):
        found = self.inspect("mixtral", "--full-size", "--bandwidth", 50)
        self.assertEqual(found["cache_bytes_per_token"], 32 * 2 * 8 * 128 * 2)
        self.assertEqual((found["routing"]["combinations"], found["routing"]["dropless_factor"]), (28, 4))
        self.assertAlmostEqual(found["decode_tokens_per_s"], 50 / (2 * 12.75), places=2)

    def test_groups_limit_the_combinations(self):
        # 4 of 16 experts within 2 of 4 groups: 4 sets in one group, and the rest across a pair.
        self.assertEqual(self.inspect("tiny-sigmoid")["routing"]["combinations"], 4 + 6 * (math.comb(8, 4) - 2))

    def test_a_model_beyond_memory_is_refused_with_its_figures(self):
        self.refuses("671.03B parameters", "generate", "--model", "deepseek-v3", "--full-size", "--tokens", 1, status=3)

    def test_other_architectures_are_refused_by_name(self):
        for name in ("kimi_linear", "switch_transformers"):
            self.write("config.json", json.dumps({"model_type": name}))
            self.refuses(f"unsupported architecture '{name}'", "inspect", "--model", "config.json")


class Changes(CliTest):
    def generate(self, model, *more, **options):
        return self.json_of("generate", "--model", model, "--tokens", "5,9,2", "--max-tokens", 4, *more, **options)

    def hash_of(self, model_table, **options):
        scenario = f"[model]\n{model_table}\n[[probe]]\ntokens = [5, 9, 2]\nmax_tokens = 4\n[vary]\nbatch_size = 2\n"
        return self.results(scenario + "neighbours = 'random'", **options)[0]["hash"]

    def test_a_scenario_changes_a_model_as_the_command_line_does(self):
        rope = {"rope_type": "linear", "factor": 2.5}
        changed = self.generate("tiny", "--set", "num_experts=5", "--set", f"rope_scaling={json.dumps(rope)}")
        table = "preset = 'tiny'\nconfig = { num_experts = 5, rope_scaling = { rope_type = 'linear', factor = 2.5 } }"
        self.assertEqual(self.hash_of(table), changed["hash"])
        self.assertNotEqual(changed["hash"], self.generate("tiny", "--set", "num_experts=5")["hash"])

        self.write("s.toml", f"[model]\n{table}\nlayers = 1\n[[engine]]\nkernels = 'adaptive'")
        self.cobatch("hunt", "s.toml", "--out", "found.toml", status=1)
        models = [self.json_of("run", name, status=1)["results"][0]["model_hash"] for name in ("s.toml", "found.toml")]
        self.assertEqual(*models)

    def test_a_misspelt_override_is_refused(self):
        self.write("s.toml", "[model]\npreset = 'tiny'\nconfig = { num_expert = 5 }")
        self.refuses("num_expert", "run", "s.toml")

    def test_the_first_layers_of_a_checkpoint_compute_what_they_do_in_the_whole(self):
        def first_layer(more):
            self.hash_of(f"path = '{CHECKPOINTS / 'mixtral'}'\n{more}")
            ops = self.read_json("out.json")["results"][0]["ops"]
            return [op["digits"][:4] for op in ops if op["layer"] == 0], {op["layer"] for op in ops}

        (whole, _), (first, layers) = first_layer(""), first_layer("layers = 1")
        self.assertEqual((first, layers), (whole, {None, 0}))

    def test_an_upcycled_model_speaks_as_the_dense_one(self):
        dense = self.generate(CHECKPOINTS / "llama", "--logits")
        sparse = self.generate(CHECKPOINTS / "llama", "--logits", "--experts", "--upcycle", 6, "--upcycle-top-k", 3)
        self.assertEqual(sparse["generated"], dense["generated"])
        self.assertGreater(len({tuple(chosen) for chosen in sparse["experts"]}), 3)
        for one, other in zip(sparse["logits"], dense["logits"], strict=True):
            self.assertLess(math.dist(one, other) / math.hypot(*other), 0.01)
        table = f"path = '{CHECKPOINTS / 'llama'}'\nupcycle = {{ experts = 6, top_k = 3 }}"
        self.assertEqual(self.hash_of(table), sparse["hash"])

    def test_a_name_is_found_in_the_hub_cache(self):
        repository = self.folder / "home/hub/models--acme--small"
        shutil.copytree(CHECKPOINTS / "olmoe", repository / "snapshots" / ("a" * 40))
        self.write(repository / "refs/main", "a" * 40)
        unset = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HOME": str(self.folder / "home")}
        expected = self.generate(CHECKPOINTS / "olmoe")["hash"]
        self.assertEqual(self.generate("acme/small", env=unset)["hash"], expected)
        self.assertEqual(self.hash_of("path = 'acme/small'", env=unset), expected)
        done = self.cobatch("inspect", "--model", "acme/small", env=unset | {"HF_HUB_CACHE": "elsewhere"}, status=2)
        self.assertIn("hf download acme/small", done.stderr)

    def test_a_redirected_standard_output_keeps_what_it_holds(self):
        log = self.write("log", "before\n")
        self.shell("cobatch inspect --model tiny --json /dev/stdout >> log")
        self.assertRegex(log.read_text(), r'(?s)^before\nmodel .*"parameters"')


if __name__ == "__main__":
    unittest.main()
