"""Ranks that are simulated in one process."""

import unittest

from support import CHECKPOINTS, CliTest

ALONE = "[[probe]]\nlength = 5\nmax_tokens = 8\n[vary]\nbatch_size = 1\n"
TINY = "[model]\npreset = 'tiny'\n" + ALONE


class Ranks(CliTest):
    def test_traffic_is_what_inspect_predicts(self):
        for model, layout, kernels in [
            ("tiny", ["--ranks", 3], "invariant"),
            ("tiny", ["--ranks", 5, "--placement", "shuffled"], "adaptive"),
            (CHECKPOINTS / "llama4_text", ["--ranks", 2], "invariant"),
        ]:
            request = "--tokens", "1,2,3,4,5", "--kernels", kernels, "--experts", "--json", "run.json"
            self.cobatch("generate", "--model", model, *layout, *request)
            measured = self.read_json("run.json")["ranks"]
            sheet = self.json_of("inspect", "--model", model, *layout, "--routing", "run.json")
            predicted = sheet["ranks"]["traffic"][kernels]
            self.assertGreater(measured["bytes"], 0)
            for key in ("rows_sent", "rows_returned", "bytes", "load"):
                self.assertEqual(measured[key], predicted[key], key)

    def test_groups_bound_the_ranks_that_a_token_reaches(self):
        for preset, most in (("tiny", 4), ("tiny-sigmoid", 2)):
            (row,) = self.results(f"[model]\npreset = '{preset}'\n{ALONE}ranks = 4\ncopies = [0, 3]", status=most == 2)
            self.assertEqual(row["ranks"][0]["most_ranks_per_token"], most)

    def test_a_layout_that_changed_nothing_is_no_pass(self):
        for scenario, remark in [
            (TINY + "placement = ['contiguous', 'shuffled']", "no case had a token sent to another rank"),
            (TINY + "ranks = 2\ncopies = 2\n[[engine]]\nrebalance_every = 99", "no case had a token served by a copy"),
            (TINY.replace("tiny", "tiny-dense") + "ranks = [1, 2]\nthreads = 2", "'ranks' never varied"),
        ]:
            (row,) = self.results(scenario, status=1)
            self.assertEqual(row["verdict"], "inconclusive")
            self.assertIn(remark, "\n".join(row["remarks"]))

    def test_a_limit_counted_by_rank_follows_the_rank_count(self):
        engine = "[[engine]]\ncapacity = {{ policy = 'megatron', factor = 1.0{} }}\nexpect = '{}'\n"
        rows = self.results(
            TINY.replace("length = 5", "length = 24")
            + "ranks = [2, 3]\n"
            + engine.format("", "invariant")
            + engine.format(", scope = 'rank'", "dependent")
            + engine.format(", budget = 'rank'", "dependent")
        )
        self.assertEqual([row["cause"] for row in rows], [None, "capacity", "capacity"])

    def test_a_dense_model_has_no_experts_to_spread(self):
        self.refuses("the model is dense", "generate", "--model", "tiny-dense", "--tokens", 1, "--ranks", 2)
        self.write("s.toml", "[model]\npreset = 'tiny-dense'\n[[engine]]\ncopies = 2")
        self.refuses("s.toml:4: 'copies' needs experts", "run", "s.toml")


if __name__ == "__main__":
    unittest.main()
