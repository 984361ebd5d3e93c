"""PyTorch and Triton. Without a GPU, Triton's interpreter runs the kernels."""

import importlib.util
import os
import unittest

import cobatch

HAS_TORCH = importlib.util.find_spec("torch") is not None
HAS_TRITON = HAS_TORCH and importlib.util.find_spec("triton") is not None
if HAS_TORCH:
    import torch

    DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    if DEVICE == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
if HAS_TRITON:
    import triton
    import triton.language as tl

    @triton.jit
    def matmul_kernel(x, w, y, inputs: tl.constexpr, outputs: tl.constexpr, block: tl.constexpr):
        row = tl.program_id(0)
        columns = tl.arange(0, outputs)
        sums = tl.zeros((outputs, block), tl.float32)
        for start in range(0, inputs, block):
            terms = start + tl.arange(0, block)
            sums += tl.load(x + row * inputs + terms)[None, :] * tl.load(w + columns[:, None] * inputs + terms[None, :])
        tl.store(y + row * outputs + columns, tl.sum(sums, axis=1))


def chain(x, w):
    total = torch.zeros(len(x), len(w), device=x.device)
    for i in range(x.shape[1]):
        total += x[:, i, None].float() * w[:, i].float()
    return total.to(x.dtype)


@unittest.skipUnless(HAS_TORCH, "needs PyTorch")
class Torch(unittest.TestCase):
    def test_a_change_of_order_shows_in_every_dtype(self):
        def switching(x, w):
            return chain(x, w) if len(x) == 1 else chain(x.flip(1), w.flip(1))

        threads = torch.get_num_threads()
        for dtype in ("float32", "bfloat16", "float16"):
            options = {"dtype": dtype, "device": DEVICE, "shapes": [(32, 16)], "max_rows": 4}
            report = cobatch.check_kernel(chain, **options)
            self.assertTrue(report, report)
            self.assertEqual(cobatch.check_kernel(switching, **options).switches, [2])
        self.assertEqual(torch.get_num_threads(), threads)

    def test_a_module_with_a_capacity(self):
        class Block(torch.nn.Module):
            def __init__(self, slots):
                super().__init__()
                self.slots = slots
                self.scales = torch.nn.Parameter(torch.arange(2.0, 6.0, device=DEVICE))

            def forward(self, x):
                experts = x[:, :4].argmax(dim=1)
                place = torch.nn.functional.one_hot(experts, 4).cumsum(0).gather(1, experts[:, None])
                return x * self.scales[experts, None] * (place <= self.slots)

        options = {"op": "rowwise", "inputs": [8], "device": DEVICE, "max_rows": 40}
        self.assertTrue(cobatch.check_kernel(Block(40), **options))
        self.assertEqual(cobatch.check_kernel(Block(4), **options).verdict, "dependent")


@unittest.skipUnless(HAS_TRITON, "needs PyTorch and Triton")
class Triton(unittest.TestCase):
    def check(self, block_of):
        def matmul(x, w, out):
            matmul_kernel[(len(x),)](x, w, out, x.shape[1], len(w), block_of(len(x)))

        return cobatch.check_kernel(matmul, device=DEVICE, shapes=[(64, 32)], max_rows=6, skip=["alignment"])

    def test_a_fixed_block_is_invariant(self):
        report = self.check(lambda rows: 32)
        self.assertTrue(report, report)

    def test_a_block_that_follows_the_batch_is_not(self):
        report = self.check(lambda rows: 32 if rows <= 4 else 16)
        self.assertEqual((report.verdict, report.switches, report.accurate), ("dependent", [5], True))
