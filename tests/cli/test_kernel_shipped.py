"""Planted faults under the default plan, at one of each op's default shapes."""

import unittest

from planted_kernels import CONTROLS, FAULTS
from test_kernel import KernelTest


class PlantedFaults(KernelTest):
    def test_each_is_caught_at_its_threshold_even_in_bf16(self):
        for fault in FAULTS:
            with self.subTest(fault=fault.name, op=fault.op):
                record = self.planted(fault.name, "--op", fault.op, "--shape", fault.shape, "--dtype", "bf16")
                found = [item["threshold"] for item in record["results"][0]["findings"] if item["check"] == fault.check]
                self.assertTrue(found and fault.threshold in [None, *found], found)

    def test_a_sweep_finds_isolated_sizes(self):
        record = self.planted("A5", "--op", "matmul", "--shape", "64x8", "--dtype", "f16")
        self.assertEqual(record["switches"], [97, 98, 301, 302])
        self.assertEqual(record["results"][0]["agreeing"], ["1-96, 98-300, 302-2049", "97, 301"])

    def test_a_default_shape_is_wide(self):
        self.assertEqual(
            self.planted("wide", "--op", "matmul", "--dtype", "f32", "--max-rows", 200, "--sweep", 2)["switches"], [200]
        )

    def test_a_declined_default_shape_is_left_out(self):
        record = self.planted("declines odd", "--op", "matmul", "--dtype", "f32", "--max-rows", 2, status=0)
        self.assertEqual([row["shape"] for row in record["results"] if row["declined"]], [[777, 33]])

    def test_orders_are_named_in_every_dtype(self):
        record = self.planted("blocks", "--op", "matmul", "--shape", "1200x64", "--max-rows", 3)
        orders = [row["findings"][0]["orders"] for row in record["results"]]
        self.assertEqual(orders, 3 * [["16 lanes, then a tree", "one chain in blocks of 384"]])

    def test_unusual_orders_raise_no_alarm(self):
        for control in CONTROLS:
            self.planted(control, "--op", "matmul", "--shape", "777x33", "--max-rows", 40, status=0)


if __name__ == "__main__":
    unittest.main()
