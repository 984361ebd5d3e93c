"""The installed package, with nothing but NumPy beside it."""

import subprocess
import sys
import tempfile
import unittest
from functools import partial
from pathlib import Path

import cobatch
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
check = partial(cobatch.check_kernel, arrays="numpy", max_rows=12)
check_matmul = partial(check, shapes=[(40, 6)])


def chain(x, w):
    return np.cumsum(x[:, None, :] * w, axis=2)[:, :, -1]


def backwards(x, w):
    return chain(x[:, ::-1], w[:, ::-1])


def switching(x, w):
    return chain(x, w) if len(x) < 5 else backwards(x, w)


class Package(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def run_command(self, *arguments):
        return subprocess.run(arguments, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def test_the_command_and_the_header_are_installed(self):
        command = Path(sys.executable).with_name("cobatch")
        (self.folder / "s.toml").write_text('[model]\npreset = "tiny"\n')
        self.assertIn("1 passed", self.run_command(command, "run", "s.toml"))
        self.run_command(
            "c++", "-shared", "-fPIC", "-I", cobatch.include_dir(), ROOT / "plugin/examples/sound.cpp", "-o", "k.so"
        )
        self.assertIn("passed: invariant", self.run_command(command, "kernel", "k.so", "--shape", "9x2"))
        self.run_command(
            "cc", "-std=c99", "-pedantic-errors", "-fsyntax-only", Path(cobatch.include_dir(), "cobatch/plugin.h")
        )

    def test_verdicts(self):
        self.assertTrue(check_matmul(chain))
        report = check_matmul(switching)
        self.assertFalse(report)
        self.assertEqual((report.verdict, report.switches, report.accurate), ("dependent", [5], True))
        self.assertIn("one chain backwards", str(report))
        replay = report.record["results"][0]["findings"][0]["replay"]
        self.assertEqual(eval(replay).switches, [5])

    def test_baselines(self):
        check_matmul(chain).save(self.folder / "old.json")
        for old in (chain, self.folder / "old.json"):
            self.assertTrue(check_matmul(chain, against=old, require_same_bits=True))
            report = check_matmul(backwards, against=old)
            self.assertEqual((report.passed, report.same_bits), (True, False))
            self.assertFalse(check_matmul(backwards, against=old, require_same_bits=True))
        report.save_markdown(self.folder / "review.md")
        self.assertIn(f"numpy {np.__version__}", (self.folder / "review.md").read_text())

    def test_out_is_dirty(self):
        def accumulating(x, w, out):
            out += chain(x, w)

        self.assertEqual(check_matmul(accumulating).record["results"][0]["findings"][0]["check"], "memory")

    def test_rowwise_with_several_arrays_and_a_write_in_place(self):
        def block(x, residual, positions, shift=0):
            residual += np.roll(x[:, 0], shift, axis=0)
            return x * 2, positions + 1

        inputs = [(2, 5), 5, np.arange(7)]
        self.assertTrue(check(block, op="rowwise", inputs=inputs))
        self.assertEqual(check(partial(block, shift=1), op="rowwise", inputs=inputs).verdict, "dependent")

    def test_an_exception_names_the_call(self):
        def fragile(x, w):
            return chain(x, w) if len(x) < 7 else 1 / 0

        with self.assertRaisesRegex(RuntimeError, "matmul f32 40x6 with 7 rows") as caught:
            check_matmul(fragile)
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)

    def test_arrays_outlive_the_check(self):
        kept = []
        check_matmul(lambda x, w: kept.append(w) or chain(x, w), skip=["alignment"])
        filler = [np.full(1 << 18, np.nan) for _ in range(8)]
        self.assertTrue(np.isfinite(kept[-1]).all() and kept[-1].any() and filler)

    def test_a_function_that_declines_everything_does_not_pass(self):
        def declining(x, w):
            raise NotImplementedError

        self.assertEqual(check(declining).verdict, "inconclusive")

    def test_bad_input(self):
        for options in ({"op": "gemm"}, {"dtype": "bfloat16"}, {"max_rows": -1}, {"shapes": [4]}, {"op": "rowwise"}):
            with self.assertRaises(ValueError, msg=options):
                check(chain, **options)
        for function in (lambda x: None, lambda x: x.sum()):
            with self.assertRaises(ValueError):
                check(function, op="rowwise", inputs=[4])
        with self.assertRaises(RuntimeError) as caught:
            check_matmul(lambda x, w: chain(x, w).astype(np.float64))
        self.assertIn("float64", str(caught.exception.__cause__))
