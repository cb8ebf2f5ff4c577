"""The SDK under the real gorun. Run with `make test-python`."""

import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import gorun
import gorun.testing
from gorun import plugin_pb2

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
TRIAL = HERE / "gorun-workload-trial"

# The plugins' first lines look for python3.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ["CUDA_VISIBLE_DEVICES"] = ""


def run(*args):
    env = os.environ | {"GORUN_PLUGIN_PATH": str(HERE)}
    return subprocess.run([os.environ["GORUN"], *args], env=env, capture_output=True, text=True, timeout=120)


class WorkloadTest(unittest.TestCase):
    def test_conforms(self):
        gorun.testing.check(TRIAL, "--param", "fault=forks")

    def test_describes_itself(self):
        listed = run("trial", "--help").stdout
        self.assertIn("trial: Tries the SDK.\n", listed)
        self.assertRegex(listed, r"--count INT +a number \(default 7; 3 on the CPU; 1 to 9\)")

    def test_parameters_arrive_typed_and_cleanups_run_in_reverse(self):
        done = run("trial", "--steps", "3", "--buffer-size", "2k", "--rate", "1e-3", "--loud", "--tag.a", "b c")
        self.assertEqual(done.stderr, "values 3 2048 0.001 True {'a': 'b c'}\ncleaned first\ncleaned second\n")

    def test_reports_counters_phases_metrics_and_work(self):
        result = gorun.testing.measure(TRIAL, "--nproc", "2", "--steps", "5", "--case", "two")
        [case] = result["cases"]
        self.assertTrue(result["verified"])
        self.assertEqual(case["counters"], {"steps": 10})
        self.assertEqual((case["metrics"]["loss"]["unit"], case["metrics"]["loss"]["median"]), ("nats", 1.5))
        self.assertEqual(case["phases"]["compute"]["peak_bytes"], 4096)
        self.assertTrue(2 <= case["phases"]["compute"]["ms"] <= case["ms_per_step"]["mean"])
        self.assertEqual((case["efficiency"]["flops"], case["efficiency"]["precision"]), (2e6, "bf16"))

    def test_a_planted_delay_makes_a_straggler(self):
        result = gorun.testing.measure(TRIAL, "--nproc", "3", "--steps", "5", "--case", "one", "--straggle", "1:40ms")
        self.assertEqual(result["cases"][0]["stragglers"], [1])

    def test_a_plan_replaces_parameters_cases_and_steps(self):
        result = gorun.testing.measure(TRIAL, "--fault", "replans")
        self.assertEqual((result["params"]["buffer-size"], result["params"]["loud"]), (64, True))
        a, b = result["cases"]
        self.assertEqual((a["name"], a["ranks"][0]["steps"], b["skipped"]), ("a", 4, "no"))

    def test_ranks_meet_through_the_store(self):
        done = run("--nproc", "3", "trial", "--fault", "meets", "--steps", "3")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("missing [1, 2]", done.stderr)

    def test_each_fault_is_named(self):
        for args, status, message in [
            (["--fault", "usage"], 2, r"count is too odd$"),
            (["--fault", "setup"], 1, r"set-up failed on rank \d .*KeyError: 'missing' \(.*trial:\d+\)"),
            (["--fault", "absent", "--stall-timeout", "5s"], 1, r"barrier alone: .*missing rank 1"),
            (["--fault", "nan"], 1, r"loss.*NaN"),
            (["--fault", "exits"], 1, r"SystemExit: 3"),
            (["--fault", "shouts"], 1, r"ValueError: \\udcffé{1000}"),
            (["--fault", "aborts"], 134, r"killed by SIGABRT"),
            (["--fault", "wrong"], 1, r"2 \+ 2 is 5 \(5 wrong in all\)"),
        ]:
            with self.subTest(args):
                done = run("--nproc", "2", "trial", "--steps", "3", *args)
                self.assertEqual(done.returncode, status, done.stderr)
                self.assertRegex(done.stderr, r"gorun: workload trial .*" + message)

    def test_without_torch_it_cannot_be_traced(self):
        with tempfile.TemporaryDirectory() as directory:
            self.assertIn("neither imports torch", run("trial", "--steps", "3", "--trace", directory).stderr)

    def test_run_by_hand_it_says_what_it_is(self):
        done = subprocess.run([TRIAL], capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 1)
        self.assertIn("gorun plugin check", done.stderr)

    def test_a_parameter_cannot_hide_a_method(self):
        with self.assertRaisesRegex(TypeError, "parameter step of Bad hides"):
            type("Bad", (gorun.Workload,), {"step": gorun.Int(1, "")})

    def test_the_generated_code_has_every_field_and_call(self):
        source = (ROOT / "plugins/pluginpb/plugin.proto").read_text()
        file = plugin_pb2.DESCRIPTOR
        fields = [(f.name, str(f.number)) for message in file.message_types_by_name.values() for f in message.fields]
        calls = [method.name for service in file.services_by_name.values() for method in service.methods]
        self.assertCountEqual(fields, re.findall(r" ([a-z_]+) = (\d+);", source), "run `make generate`")
        self.assertCountEqual(calls, re.findall(r"rpc (\w+)", source), "run `make generate`")


class PyTorchTest(unittest.TestCase):
    def test_a_process_group_of_its_own_and_a_trace(self):
        with tempfile.TemporaryDirectory() as directory:
            flags = "--nproc", "2", "--steps", "3", "--trace", directory, "--trace-steps", "4"
            result = gorun.testing.measure(HERE / "gorun-workload-tensors", *flags)
            trace = json.loads(Path(result["cases"][0]["trace"], "rank-1.json").read_text())
        names = [event["name"] for event in trace["traceEvents"]]
        self.assertTrue(result["verified"])
        self.assertEqual(trace["distributedInfo"]["rank"], 1)
        self.assertEqual(trace["gorun"], {"device": "cpu", "ranks_per_gpu": 2})
        self.assertEqual((names.count("aten::matmul"), sum(name.startswith("ProfilerStep#") for name in names)), (4, 4))

    def test_a_trace_keeps_to_its_clock_and_size(self):
        import torch

        from gorun import pytorch

        def first_event(**request):
            rank = mock.Mock(rank=3, world_size=4, local_size=1, scratch_dir=Path(directory), profiler=None)
            pytorch.instrument(rank)
            trace = gorun.Trace(Path(directory, "trace.json"), steps=2, **request)
            warnings = rank.profiler.trace(trace, lambda: torch.ones(2) + 1)
            events = [event for event in json.loads(trace.path.read_text())["traceEvents"] if event["ph"] != "M"]
            return min(event["ts"] for event in events), len(events), warnings

        with tempfile.TemporaryDirectory() as directory:
            began, count, warnings = first_event(max_events=0, clock_offset_ns=0)
            shifted, kept, [warning] = first_event(max_events=5, clock_offset_ns=1000 * 10**9)
        self.assertEqual((warnings, kept), ([], 5))
        self.assertIn(f"first 5 of {count} events", warning)
        self.assertAlmostEqual((shifted - began) / 1e6, 1000, delta=60)

    def test_a_job_on_a_gpu_never_falls_back_to_the_cpu(self):
        from gorun import pytorch

        with self.assertRaisesRegex(RuntimeError, "pass --device cpu"):
            pytorch.open_device(mock.Mock(on_cpu=False))

    def test_the_balanced_example_notices_wrong_labels(self):
        import torch

        examples = ROOT / "examples/pytorch"
        with mock.patch.object(sys, "path", [str(examples), *sys.path]):
            example = runpy.run_path(str(examples / "gorun-workload-torch-balanced"))
        distances = torch.rand(50, 7, generator=torch.Generator().manual_seed(1))
        balanced, nearest, count = example["assign"](distances), distances.argmin(dim=1), example["count_mislabelled"]
        self.assertEqual((count(distances, balanced, True), count(distances, nearest, False)), (0, 0))
        self.assertGreater(min(count(distances, nearest, True), count(distances, balanced, False)), 0)
