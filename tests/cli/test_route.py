import json
import math
import struct
import unittest

from support import ROOT, SMALL, CliTest

CASES = ROOT / "tests/fixtures/routing"
ROWS = [[2.0, 0.0, 1.0], [3.0, 1.0, 0.0], [1.0, 0.5, 0.0], [0.0, 2.0, 1.0]]
ONE_SLOT = ["--policy", "megatron", "--top-k", 1, "--slots", 1]


def npy(values, shape, descr="<f4", fortran=False):
    header = f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}".ljust(117) + "\n"
    code = {"2": "e", "4": "f", "8": "d"}[descr[-1]]
    return (
        b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + header.encode() + struct.pack(f"<{len(values)}{code}", *values)
    )


class Route(CliTest):
    def test_named_policies_give_the_recorded_weights(self):
        for pattern, policy, top_k, factor in [
            ("deepspeed-top2-*", "deepspeed", None, "capacity_factor"),
            ("megatron-probs-[2-6]", "megatron", "moe_router_topk", "moe_expert_capacity_factor"),
            ("tutel-position-[1-3]", "tutel", "top_k", "capacity_factor"),
        ]:
            for path in CASES.glob(pattern + ".json"):
                case = json.loads(path.read_text())
                given = case["options"]
                options = ["--policy", policy, "--top-k", given.get(top_k, 2), "--factor", given[factor]]
                options += ["--minimum", given.get("min_capacity", 0)]
                if given.get("moe_router_pre_softmax") or given.get("normalize_gate") is False:
                    options += ["--norm", "none"]
                with self.subTest(path.name):
                    found = self.json_of("route", path, *options)
                    self.assertEqual((found["capacity"], found["dropped"]), (case["capacity"], case["dropped"]))
                    for row, expected in zip(found["weights"], case["weights"], strict=True):
                        self.assertLess(max(abs(a - b) for a, b in zip(row, expected)), 2e-6)

    def test_it_shows_who_is_dropped_and_because_of_whom(self):
        self.write("l.json", json.dumps(ROWS))
        found = self.json_of("route", "l.json", *ONE_SLOT)
        self.assertEqual(
            found["full_experts"], [{"group": 0, "expert": 0, "capacity": 1, "dropped": [0, 2], "holders": [1]}]
        )
        self.assertRegex(self.cobatch("route", "l.json", *ONE_SLOT).stdout, r"0 +0 +0 2 +1\n")

    def test_load_figures(self):
        load = self.json_of("route", self.write("l.json", json.dumps(ROWS)), *ONE_SLOT)["load"]
        sums = [sum(map(math.exp, row)) for row in ROWS]
        mean = [sum(math.exp(row[expert]) / total for row, total in zip(ROWS, sums)) / 4 for expert in range(3)]
        self.assertEqual(
            (load["tokens_per_expert"], load["drop_rate"], load["worst_load_over_mean"]), ([[1, 1, 0]], 0.5, 1.5)
        )
        self.assertAlmostEqual(load["balance_loss"], 3 * (0.75 * mean[0] + 0.25 * mean[1]), 5)
        self.assertAlmostEqual(load["z_loss"], sum(math.log(total) ** 2 for total in sums) / 4, 5)

    def test_every_format_gives_the_same_result(self):
        flat = [value for row in ROWS for value in row]
        header = json.dumps({"x": {"dtype": "F32", "shape": [4, 3], "data_offsets": [0, 48]}}).encode()
        expected = self.json_of("route", self.write("l.json", json.dumps({"logits": ROWS})), *ONE_SLOT)
        for name, content in [
            ("bom.JSON", "\ufeff" + json.dumps([ROWS], indent=1).replace("\n", "\r\n")),
            *((f"{size}.npy", npy(flat, (4, 3), f"<f{size}")) for size in (2, 4, 8)),
            ("columns.npy", npy([value for column in zip(*ROWS) for value in column], (1, 4, 3), fortran=True)),
            ("l.safetensors", struct.pack("<Q", len(header)) + header + struct.pack("<12f", *flat)),
        ]:
            with self.subTest(name):
                self.assertEqual(self.json_of("route", self.write(name, content), *ONE_SLOT), expected)

    def test_a_capacity_of_zero_is_shown(self):
        options = ["route", self.write("l.json", json.dumps([[1, 0, 0, 0]])), "--policy", "tutel", "--factor", 0.5]
        self.assertIn("0 slots per expert", self.cobatch(*options).stdout)
        self.assertEqual(self.json_of(*options)["weights"], [[0, 0, 0, 0]])

    def test_bad_input(self):
        good = self.write("l.json", json.dumps(ROWS))
        self.refuses("only 3 experts", "route", good, "--policy", "tutel", "--top-k", 4)
        for factor in ("0", "-1", "nan", "1,5"):
            self.refuses("--factor must be a number above 0", "route", good, "--policy", "tutel", "--factor=" + factor)
        self.refuses("did you mean 'megatron'?", "route", good, "--policy", "megatorn")
        for name, content, message in [
            ("a.json", "[[1, 2], [3]]", "logits[1] has 1 items where the first has 2"),
            ("a.json", "[[1, 2], [3, NaN]]", "NaN"),
            ("a.json", "[[1, null]]", "not a number"),
            ("a.json", "[[1, 1e99]]", "token 0, expert 1: the logit is infinite"),
            ("a.json", "[1, 2]", "they must be [tokens, experts]"),
            ("a.json", "[[]]", "they must be [tokens, experts]"),
            ("a.json", '{"logits": [[1, 2]], "bias": [1]}', "for each of the 2 experts"),
            ("a.npy", npy([1, 2, 3, math.nan], (2, 2)), "token 1, expert 1: the logit is NaN"),
            ("a.npy", npy([1, 2, 3], (2, 2)), "needs 16 bytes"),
            ("a.npy", npy([1], (1, 1), "<i4"), "'<i4'"),
        ]:
            with self.subTest(message):
                self.refuses(message, "route", self.write(name, content), *ONE_SLOT)


class Sweep(CliTest):
    def test_lists_give_a_row_each(self):
        engine = '[[engine]]\ncapacity = { policy = ["megatron", "tutel"], factor = [0.5, 4, 8] }\n'
        engine += 'expect = ["dependent", "invariant"]'
        rows = self.results(SMALL + engine)
        self.assertEqual([row["engine"] for row in rows[:4]], ["megatron 0.5", "megatron 4", "megatron 8", "tutel 0.5"])
        self.assertEqual([row["verdict"] for row in rows[:3]], ["dependent", "invariant", "invariant"])
        rates = [(rate["neighbours"], rate["cases"], rate["dropless_factor"]) for rate in rows[0]["rates"]]
        self.assertEqual(rates, [("random", 4, 4), ("copies", 4, 4)])
        self.assertRegex(self.cobatch("run", "s.toml").stdout, r"megatron 0.5 +random +\d/4 \(")


if __name__ == "__main__":
    unittest.main()
