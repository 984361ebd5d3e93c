import json
import shutil
import struct
import subprocess
import unittest

from support import CHECKPOINTS, COBATCH, SMALL, CliTest, environment

BUILD = COBATCH.parent
SOUND = BUILD / "plugin/sound.so"
FAULTY = BUILD / "plugin/faulty.so"
PLANTED = BUILD / "tests/kernel/planted.so"
CONFIG = CHECKPOINTS / "mixtral/config.json"
QUICK = ["--op", "matmul", "--dtype", "f32", "--shape", "40x6", "--max-rows", 12]
SHAPES = {
    "matmul": "33x5",
    "grouped_matmul": "33x5x3",
    "moe": "18x9x5x3",
    "rms_norm": "35",
    "add_rms_norm": "35",
    "softmax": "35",
    "attention": "4x2x6x20",
    "top_k": "9x3",
    "combine": "7x3",
}


def findings(record):
    return {item["check"]: item for result in record["results"] for item in result["findings"]}


class KernelTest(CliTest):
    def planted(self, fault, *arguments, status=1, **variables):
        return self.json_of("kernel", PLANTED, *(arguments or QUICK), status=status, env={"FAULT": fault, **variables})


class Verdicts(KernelTest):
    def test_the_examples(self):
        sound = self.json_of("kernel", SOUND, *QUICK)
        self.assertEqual((sound["verdict"], sound["switches"], sound["accurate"]), ("invariant", [], True))
        faulty = self.json_of("kernel", FAULTY, *QUICK, "--shape", "64x3", status=1)
        self.assertEqual((faulty["verdict"], faulty["switches"], faulty["accurate"]), ("dependent", [9], True))
        self.assertEqual(faulty["results"][1]["agreeing"], ["1-8", "9-12"])
        self.assertEqual(findings(faulty)["rows"]["orders"], ["16 lanes, then a tree", "8 lanes, then a tree"])

    def test_every_op_of_the_engine_and_of_a_sound_plugin_passes(self):
        for op, shape in SHAPES.items():
            for kernel in ("invariant", PLANTED):
                with self.subTest(op=op, kernel=kernel):
                    record = self.json_of("kernel", kernel, "--op", op, "--shape", shape, "--max-rows", 4)
                    self.assertEqual((record["verdict"], record["accurate"]), ("invariant", True))

    def test_the_adaptive_kernels_switch_where_they_say(self):
        record = self.json_of("kernel", "adaptive", "--op", "matmul", "--shape", "64x6", "--max-rows", 20, status=1)
        self.assertEqual(record["switches"], [2, 5, 17])

    def test_a_model_gives_its_shapes(self):
        config = json.loads(CONFIG.read_text())
        record = self.json_of("kernel", SOUND, "--model", CONFIG, "--max-rows", 2)
        self.assertIn([config["hidden_size"], config["vocab_size"]], [row["shape"] for row in record["results"]])

    def test_blas(self):
        record = self.json_of("kernel", "--blas", PLANTED, *QUICK, status=1, env={"FAULT": "A2"})
        self.assertEqual((record["switches"], record["results"][0]["threads"]), ([2], []))

    def test_wrong_answers_fail_though_they_are_invariant(self):
        for fault in ("short", "zeros", "tf32"):
            record = self.planted(fault)
            self.assertEqual((record["verdict"], record["accurate"]), ("invariant", False), fault)
        self.planted("tf32", *QUICK, "--precision", "f16", status=0)
        self.assertFalse(self.planted("lowest", "--op", "top_k", "--shape", "9x3", "--max-rows", 2)["accurate"])

    def test_nan_is_never_a_match(self):
        self.assertEqual(self.planted("NaN", *QUICK, "--skip", "accuracy")["verdict"], "inconclusive")

    def test_memory_faults(self):
        expected = {"accumulates": "memory", "scratch": "memory", "reads beyond": "memory", "aligned": "alignment"}
        for fault, check in {**expected, "overrun": "bounds", "clobbers": "bounds"}.items():
            self.assertIn(check, findings(self.planted(fault)), fault)
        self.assertIn(
            "With 3 rows, it wrote 4 bytes past the end of y", findings(self.planted("overrun"))["bounds"]["text"]
        )

    def test_what_was_left_out_is_not_listed_as_checked(self):
        for record in (
            self.planted("aligned", *QUICK, "--skip", "alignment", status=0),
            self.planted("declines unaligned", status=0),
        ):
            self.assertNotIn("alignment", record["results"][0]["checks"])

    def test_only_a_default_shape_may_be_declined(self):
        self.assertEqual(self.planted("declines odd", *QUICK, "--shape", "33x2")["verdict"], "inconclusive")


class BrokenKernels(KernelTest):
    def test_the_call_is_named(self):
        words = {"crash": "crashed", "exit": "exited", "hang": "hung", "error": "failed", "declines 7": "declined"}
        for fault, word in words.items():
            record = self.planted(fault, *QUICK, "--timeout", 1)
            self.assertEqual(record["verdict"], "inconclusive")
            self.assertIn(f"With 7 rows, it {word}", findings(record)["crash"]["text"])

    def test_a_slow_first_call_is_no_hang(self):
        self.planted("slow start", *QUICK, "--timeout", 1, status=0)

    def test_what_a_kernel_prints_is_no_result(self):
        done = self.cobatch("kernel", PLANTED, *QUICK, env={"FAULT": "chatty"})
        self.assertEqual(("hello" in done.stdout, "hello" in done.stderr), (False, True))

    def test_libraries_that_cannot_be_used(self):
        self.refuses("cobatch_plugin is missing", "kernel", BUILD / "tests/kernel/fake_driver/libcuda.so.1")
        self.refuses("cblas_sgemm is missing", "kernel", "--blas", SOUND)
        self.refuses("cannot load", "kernel", "none.so")
        self.assertIn("version 2", self.cobatch("kernel", PLANTED, status=2, env={"FAULT": "version"}).stderr)
        self.assertIn("crashed", self.cobatch("kernel", PLANTED, status=3, env={"FAULT": "crash at load"}).stderr)

    def test_bad_usage(self):
        self.refuses("either a PLUGIN or --blas", "kernel")
        self.refuses("has no softmax", "kernel", SOUND, "--op", "softmax")
        self.refuses("has no bf16", "kernel", SOUND, "--dtype", "bf16")
        self.refuses("needs one op", "kernel", PLANTED, "--shape", "4x4")
        self.refuses("cannot be skipped", "kernel", SOUND, "--skip", "rows")
        self.refuses("needs a baseline", "kernel", SOUND, "--require-same-bits")
        self.refuses("from 2 to", "kernel", SOUND, "--max-rows", 1)
        for shape in ("4", "4x", "0x4", "4x4x4", "-4x4", "4x99999999", "1000000x1000000"):
            self.refuses("INPUTS x OUTPUTS", "kernel", SOUND, f"--shape={shape}")
        self.refuses("TOP_K at most", "kernel", PLANTED, "--op", "top_k", "--shape", "2x3")

    def test_device_pointers(self):
        device = {"ON_DEVICE": "1", "LD_LIBRARY_PATH": str(BUILD / "tests/kernel/fake_driver")}
        self.assertIn("Fake GPU", self.planted("", status=0, **device)["kernel"]["device"])
        for fault, check in {
            "A2": "rows",
            "overrun": "bounds",
            "accumulates": "memory",
            "aligned": "alignment",
        }.items():
            self.assertIn(check, findings(self.planted(fault, **device)))
        self.cobatch("kernel", PLANTED, status=3, env={**device, "NO_DEVICE": "1"})


class Baselines(KernelTest):
    def test_changed_bits_fail_only_on_request(self):
        self.planted("", *QUICK, status=0)
        shutil.copy(self.folder / "out.json", self.folder / "old")
        self.assertTrue(self.planted("H2", *QUICK, "--against", "old", "--require-same-bits", status=0)["same_bits"])
        record = self.planted("H1", *QUICK, "--against", "old", status=0)
        change = record["results"][0]["change"]
        self.assertEqual((record["verdict"], record["same_bits"], change["where"]), ("invariant", False, "1-12 rows"))
        self.assertTrue(1 <= change["median_ulp"] <= change["max_ulp"] < 1000, change)
        self.planted("H1", *QUICK, "--against", "old", "--require-same-bits")
        self.assertEqual(self.planted("A2", *QUICK, "--against", "old")["results"][0]["change"]["where"], "1 rows")

    def test_against_a_library(self):
        self.assertTrue(self.json_of("kernel", SOUND, *QUICK, "--against", SOUND)["same_bits"])
        record = self.json_of("kernel", SOUND, *QUICK, "--against", FAULTY)
        self.assertFalse(record["same_bits"])
        self.assertEqual(len(record["results"][0]["change"]["speed_ratios"]), 2)

    def test_a_baseline_that_covers_less_is_refused(self):
        old = self.json_of("kernel", SOUND, *QUICK)
        self.refuses("no matmul f32 8x8", "kernel", SOUND, "--shape", "8x8", "--against", "out.json")
        self.refuses("13 rows", "kernel", SOUND, "--shape", "40x6", "--max-rows", 13, "--against", "out.json")
        for text, message in ((json.dumps({**old, "format": 2}), "format 2"), ("{}", "not a record"), ("[1", "JSON")):
            self.write("bad.json", text)
            self.refuses(message, "kernel", SOUND, *QUICK, "--against", "bad.json")


class Reports(KernelTest):
    def test_the_replay_command_repeats_the_finding_whatever_the_name_holds(self):
        shutil.copy(FAULTY, self.folder / "it's <b>$x.so")
        record = self.json_of("kernel", "it's <b>$x.so", *QUICK, "--markdown", "out.md", status=1)
        finding = findings(record)["rows"]
        command = finding["replay"] + " --json out.json"
        subprocess.run(command, shell=True, cwd=self.folder, env=environment(), capture_output=True)
        again = json.loads((self.folder / "out.json").read_text())
        self.assertEqual((again["results"][0]["swept"], findings(again)["rows"]["text"]), (9, finding["text"]))
        markdown = (self.folder / "out.md").read_text()
        for part in (finding["replay"], r"it's \<b\>", record["kernel"]["device"], "1-12 for matmul 40x6"):
            self.assertIn(part, markdown)

    def test_the_saved_call_shows_the_difference(self):
        self.cobatch("kernel", FAULTY, *QUICK, "--save-call", "call.safetensors", status=1)
        content = (self.folder / "call.safetensors").read_bytes()
        start = 8 + struct.unpack_from("<Q", content)[0]
        header = json.loads(content[8:start])
        arrays = {name: content[start:][slice(*entry["data_offsets"])] for name, entry in header.items()}
        self.assertEqual((header["reference.x"]["shape"], header["call.x"]["shape"]), ([8, 40], [9, 40]))
        self.assertTrue(arrays["call.x"].startswith(arrays["reference.x"]))
        self.assertFalse(arrays["call.y"].startswith(arrays["reference.y"]))


class InTheEngine(KernelTest):
    def test_a_plugin_is_blamed_only_if_it_is_faulty(self):
        engines = (
            f'[[engine]]\n[[engine]]\nplugin = "{PLANTED}"\n[[engine]]\nplugin = "faulty.so"\nexpect = "dependent"'
        )
        shutil.copy(FAULTY, self.folder)
        stock, sound, faulty = self.results(SMALL + engines)
        self.assertEqual((sound["verdict"], faulty["cause"]), ("invariant", "kernel"))
        self.assertNotEqual(stock["hash"], sound["hash"])

    def test_each_op_reaches_the_engine(self):
        scenario = SMALL.replace("[2, 5]", "[12]") + f'[[engine]]\nplugin = "{PLANTED}"\nexpect = "dependent"'
        for fault in ("A1", "A8", "E5", "C3"):
            self.assertEqual(self.results(scenario, env={"FAULT": fault})[0]["cause"], "kernel", fault)

    def test_a_missing_plugin(self):
        self.write("s.toml", SMALL + '[[engine]]\nplugin = "none.so"')
        self.refuses("no file", "run", "s.toml")


if __name__ == "__main__":
    unittest.main()
