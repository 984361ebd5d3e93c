"""The shim cannot see nvcc's arithmetic, so this reads the PTX that the binary carries."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

NVCC = Path(os.environ["NVCC"])
ROUNDING = {"add", "sub", "mul", "mad", "fma", "div", "rcp", "sqrt"}
HOT = ("FewRows", "ManyRows", "Attend")


def faults(ptx):
    """The float instructions whose result could differ from IEEE's, or from run to run."""
    found = set()
    for instruction in re.findall(r"(?<![\w.%$])[a-z]\w*(?:\.[\w:]+)+", ptx):
        name, *modifiers = instruction.split(".")
        if not any(re.fullmatch(r"(f|bf|tf)\d+(x2)?", modifier) for modifier in modifiers):
            continue
        inexact = {"approx", "full", "ftz"} & set(modifiers)
        unordered = name in ("atom", "red") or name.endswith("mma")
        # Without an explicit rounding, ptxas may fuse an add with a multiply.
        if inexact or unordered or (name in ROUNDING and "rn" not in modifiers):
            found.add(instruction)
    return found


def run(program, source, suffix, *options):
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "kernel" + suffix), Path(folder, "out")
        path.write_text(source)
        done = subprocess.run([program, *options, path, "-o", out], check=True, capture_output=True, text=True)
        return out.read_bytes(), done.stdout + done.stderr


def compile_kernel(body, *options):
    source = f"__global__ void kernel(float* x) {{ {body} }}"
    return run(NVCC, source, ".cu", "-ptx", "-arch=compute_80", *options)[0].decode()


def spills(ptx, arch, *options):
    """Bytes spilled, by kernel."""
    report = run(NVCC.with_name("ptxas"), ptx, ".ptx", "-v", f"-arch={arch}", *options)[1]
    pattern = r"Function properties for (\S+)\s+\d+ bytes stack frame, (\d+) bytes spill stores"
    return {name: int(size) for name, size in re.findall(pattern, report)}


class Ptx(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        texts = re.findall(rb"\.version \d+\.\d+\s+\.target sm_[^\0]*", Path(os.environ["COBATCH"]).read_bytes())
        cls.ptx = b"".join(texts).decode()

    def test_the_kernels_round_as_ieee_does(self):
        for expected in (*HOT, "ChooseExperts", "RmsNorm", "fma.rn.f32", "div.rn.f32", "sqrt.rn.f32"):
            self.assertTrue(expected in self.ptx, expected)
        self.assertEqual(faults(self.ptx), set())

    def test_no_kernel_spills(self):
        for arch in ("sm_80", "sm_90"):
            sizes = spills(self.ptx, arch)
            self.assertTrue(all(any(hot in name for name in sizes) for hot in HOT), sizes)
            self.assertEqual({name: size for name, size in sizes.items() if size}, {}, arch)

    def test_bad_kernels_are_rejected(self):
        body = "x[0] = x[1] + x[2]; x[3] = x[4] * x[5]; x[6] = __expf(x[7]); atomicAdd(x + 8, x[9]);"
        found = " ".join(faults(compile_kernel(body)))
        for fault in (r"(^| )add\.f32", r"mul\.f32", r"ex2\.approx", r"(atom|red)\S*\.add\.f32"):
            self.assertRegex(found, fault)
        self.assertEqual(faults(compile_kernel("x[0] += x[1];", "--fmad=false", "--ftz=true")), {"add.rn.ftz.f32"})

    def test_a_spill_is_seen(self):
        loads = "".join(f"float v{i} = ((volatile float*)x)[{i}];" for i in range(64))
        stores = "".join(f"((volatile float*)x)[{i}] = v{63 - i};" for i in range(64))
        self.assertGreater(sum(spills(compile_kernel(loads + stores), "sm_80", "-maxrregcount=24").values()), 0)


if __name__ == "__main__":
    unittest.main()
