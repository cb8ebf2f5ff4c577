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

# The test plugins start with `#!/usr/bin/env python3`, which must find this Python.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ["CUDA_VISIBLE_DEVICES"] = ""


def run_gorun(*args: str) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"GORUN_PLUGIN_PATH": str(HERE)}
    return subprocess.run([os.environ["GORUN"], *args], env=env, capture_output=True, text=True, timeout=120)


class InterposerTest(unittest.TestCase):
    def test_gets_the_features_that_it_declares(self) -> None:
        show = ("printenv", "ASKED")

        self.assertEqual(run_gorun("--interposer", "echo", *show).stdout, "'' False False\n")
        self.assertEqual(
            run_gorun("--interposer", "echo", "--gpu-priority", "low", "--gpu-swap", *show).stdout, "'low' False True\n"
        )

    def test_is_refused_one_that_it_does_not_declare(self) -> None:
        process = run_gorun("--interposer", "echo", "--gpu-burst", "true")

        self.assertEqual(process.returncode, 2)
        self.assertRegex(process.stderr, "interposer echo .* does not support --gpu-burst")


class WorkloadTest(unittest.TestCase):
    def test_conforms(self) -> None:
        gorun.testing.check(TRIAL, "--param", "fault=forks")

    def test_describes_itself(self) -> None:
        help_text = run_gorun("trial", "--help").stdout
        self.assertIn("trial: Tries the SDK.\n", help_text)
        self.assertRegex(help_text, r"--count INT +a number \(default 7; 3 on the CPU; 1 to 9\)")

    def test_parameters_arrive_typed_and_cleanups_run_in_reverse(self) -> None:
        process = run_gorun(
            "trial", "--steps", "3", "--buffer-size", "2k", "--rate", "1e-3", "--loud", "--tag.a", "b c"
        )
        self.assertEqual(process.stderr, "values 3 2048 0.001 True {'a': 'b c'}\ncleaned first\ncleaned second\n")

    def test_a_parameter_wins_over_a_newer_flag_after_the_name(self) -> None:
        process = run_gorun("--job-name", "gorun's", "trial", "--steps", "3", "--job-name", "own", "--json")
        result = json.loads(process.stdout)

        self.assertEqual(result["job_name"], "gorun's")
        self.assertEqual(result["params"]["job-name"], "own")

    def test_reports_counters_phases_metrics_and_work(self) -> None:
        result = gorun.testing.measure(TRIAL, "--nproc", "2", "--steps", "5", "--case", "two")
        [case] = result["cases"]

        self.assertTrue(result["verified"])
        self.assertEqual(case["counters"], {"steps": 10})
        self.assertEqual(case["metrics"]["loss"]["unit"], "nats")
        self.assertEqual(case["metrics"]["loss"]["median"], 1.5)
        self.assertEqual(case["phases"]["compute"]["peak_bytes"], 4096)
        self.assertTrue(2 <= case["phases"]["compute"]["ms"] <= case["ms_per_step"]["mean"])
        self.assertEqual(case["efficiency"]["flops"], 2e6)
        self.assertEqual(case["efficiency"]["precision"], "bf16")

    def test_an_injected_delay_makes_a_straggler(self) -> None:
        result = gorun.testing.measure(TRIAL, "--nproc", "3", "--steps", "5", "--case", "one", "--straggle", "1:40ms")
        self.assertEqual(result["cases"][0]["stragglers"], [1])

    def test_a_plan_replaces_parameters_cases_and_steps(self) -> None:
        result = gorun.testing.measure(TRIAL, "--fault", "replans")
        measured, skipped = result["cases"]

        self.assertEqual(result["params"]["buffer-size"], 64)
        self.assertIs(result["params"]["loud"], True)
        self.assertEqual(measured["name"], "a")
        self.assertEqual(measured["ranks"][0]["steps"], 4)
        self.assertEqual(skipped["skipped"], "no")

    def test_ranks_meet_through_the_store(self) -> None:
        process = run_gorun("--nproc", "3", "trial", "--fault", "meets", "--steps", "3")
        self.assertEqual(process.returncode, 0, process.stderr)
        self.assertIn("missing [1, 2]", process.stderr)

    def test_each_fault_is_named(self) -> None:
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
                process = run_gorun("--nproc", "2", "trial", "--steps", "3", *args)
                self.assertEqual(process.returncode, status, process.stderr)
                self.assertRegex(process.stderr, r"gorun: workload trial .*" + message)

    def test_without_torch_it_cannot_be_traced(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.assertIn("neither imports torch", run_gorun("trial", "--steps", "3", "--trace", directory).stderr)

    def test_run_by_hand_it_says_what_it_is(self) -> None:
        process = subprocess.run([TRIAL], capture_output=True, text=True, timeout=60)
        self.assertEqual(process.returncode, 1)
        self.assertIn("gorun plugin check", process.stderr)

    def test_a_parameter_cannot_hide_a_method(self) -> None:
        with self.assertRaisesRegex(TypeError, "parameter step of Bad hides"):
            type("Bad", (gorun.Workload,), {"step": gorun.Int(1, "")})

    def test_the_generated_code_has_every_field_and_call(self) -> None:
        source = (ROOT / "plugins/pluginpb/plugin.proto").read_text()

        fields = []
        for message in plugin_pb2.DESCRIPTOR.message_types_by_name.values():
            fields += [(field.name, str(field.number)) for field in message.fields]

        calls = []
        for service in plugin_pb2.DESCRIPTOR.services_by_name.values():
            calls += [method.name for method in service.methods]

        self.assertCountEqual(fields, re.findall(r" ([a-z_]+) = (\d+);", source), "run `make generate`")
        self.assertCountEqual(calls, re.findall(r"rpc (\w+)", source), "run `make generate`")


def trace_two_steps(max_events: int, clock_offset_ns: int) -> tuple[list[float], list[str]]:
    """Trace in this process, and return the times of the events in microseconds, and the warnings."""
    import torch

    from gorun import pytorch

    with tempfile.TemporaryDirectory() as directory:
        rank = mock.Mock(rank=3, world_size=4, local_size=1, scratch_dir=Path(directory), profiler=None)
        pytorch.instrument(rank)

        trace = gorun.Trace(Path(directory, "trace.json"), 2, max_events, clock_offset_ns)
        warnings = rank.profiler.trace(trace, lambda: torch.ones(2) + 1)
        events = json.loads(trace.path.read_text())["traceEvents"]

    return [event["ts"] for event in events if event["ph"] != "M"], warnings


class PyTorchTest(unittest.TestCase):
    def test_a_process_group_of_its_own_and_a_trace(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            flags = "--nproc", "2", "--steps", "3", "--trace", directory, "--trace-steps", "4"
            result = gorun.testing.measure(HERE / "gorun-workload-tensors", *flags)
            trace = json.loads(Path(result["cases"][0]["trace"], "rank-1.json").read_text())

        names = [event["name"] for event in trace["traceEvents"]]
        step_markers = [name for name in names if name.startswith("ProfilerStep#")]

        self.assertTrue(result["verified"])
        self.assertEqual(trace["distributedInfo"]["rank"], 1)
        self.assertEqual(trace["gorun"], {"device": "cpu", "ranks_per_gpu": 2})
        self.assertEqual(names.count("aten::matmul"), 4)
        self.assertEqual(len(step_markers), 4)

    def test_a_trace_follows_its_clock_offset_and_event_limit(self) -> None:
        all_times, no_warnings = trace_two_steps(max_events=0, clock_offset_ns=0)
        kept_times, [warning] = trace_two_steps(max_events=5, clock_offset_ns=1000 * 10**9)

        self.assertEqual(no_warnings, [])
        self.assertEqual(len(kept_times), 5)
        self.assertIn(f"first 5 of {len(all_times)} events", warning)

        shift_seconds = (min(kept_times) - min(all_times)) / 1e6
        self.assertAlmostEqual(shift_seconds, 1000, delta=60)

    def test_a_job_on_a_gpu_never_falls_back_to_the_cpu(self) -> None:
        from gorun import pytorch

        with self.assertRaisesRegex(RuntimeError, "pass --device cpu"):
            pytorch.open_device(mock.Mock(on_cpu=False))

    def test_the_balanced_example_notices_wrong_labels(self) -> None:
        import torch

        examples = ROOT / "examples/pytorch"
        with mock.patch.object(sys, "path", [str(examples), *sys.path]):
            example = runpy.run_path(str(examples / "gorun-workload-torch-balanced"))

        distances = torch.rand(50, 7, generator=torch.Generator().manual_seed(1))
        balanced_labels = example["assign"](distances)
        nearest_labels = distances.argmin(dim=1)
        count_mislabelled = example["count_mislabelled"]

        self.assertEqual(count_mislabelled(distances, balanced_labels, balanced=True), 0)
        self.assertEqual(count_mislabelled(distances, nearest_labels, balanced=False), 0)
        self.assertGreater(count_mislabelled(distances, nearest_labels, balanced=True), 0)
        self.assertGreater(count_mislabelled(distances, balanced_labels, balanced=False), 0)
