"""A rank's PyTorch device, process group and profiler."""

import contextlib
import gzip
import json
import math
import os
from collections.abc import Callable, Sequence
from typing import Any
from warnings import filterwarnings

import torch
import torch.distributed as dist

from .workload import Rank, Trace


def open_device(rank: Rank) -> torch.device:
    """Return the rank's device, made current. A job that gorun gave a GPU never falls back to the CPU."""
    if rank.on_cpu:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(
            f"the job is on a GPU, which PyTorch {torch.__version__} cannot use; "
            "install a CUDA build, or pass --device cpu"
        )
    torch.cuda.set_device(rank.device_ordinal)
    return torch.device("cuda", rank.device_ordinal)


def connect(rank: Rank, device: torch.device) -> None:
    """Initialise torch.distributed from torchrun's variables until teardown: NCCL on a GPU, else Gloo."""
    if rank.nodes == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank.cleanups.callback(dist.destroy_process_group)


def instrument(rank: Rank) -> None:
    """Fill in the hooks that the workload has left empty. The SDK calls it for any workload that imports torch."""
    rank.profiler = rank.profiler or _Profiler(rank)
    if torch.cuda.is_initialized():
        rank.synchronize = rank.synchronize or torch.cuda.synchronize
        rank.peak_memory = rank.peak_memory or _take_peak_memory


def _take_peak_memory() -> int:
    peak = int(torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"]["peak"])
    torch.cuda.reset_peak_memory_stats()
    return peak


class _Profiler:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank

    def range(self, name: str) -> contextlib.AbstractContextManager[object]:
        marked: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if torch.cuda.is_initialized():
            marked = torch.cuda.nvtx.range("{}", name)
        return marked

    def trace(self, trace: Trace, step: Callable[[], None]) -> Sequence[str]:
        activities = [torch.profiler.ProfilerActivity.CPU]
        if torch.cuda.is_initialized():
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        raw = self._rank.scratch_dir / f"torch-trace-{self._rank.rank}.json"
        filterwarnings("ignore", ".*Profiler clears events at the end of each cycle")  # there is only one
        with torch.profiler.profile(
            activities=activities,
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=trace.steps, repeat=1),
            on_trace_ready=lambda profile: profile.export_chrome_trace(str(raw)),
        ) as profile:
            for _ in range(trace.steps + 1):
                step()
                profile.step()
        document = json.loads(raw.read_text(errors="replace"), strict=False)
        raw.unlink()
        warnings = self._complete(document, trace)
        with (gzip.open if trace.path.suffix == ".gz" else open)(trace.path, "wt") as file:
            file.write(json.dumps(document))
        return warnings

    def _complete(self, document: dict[str, Any], trace: Trace) -> list[str]:
        """Name the rank, which PyTorch does only in a process group, and keep to the trace's clock and size."""
        events = document.pop("traceEvents")  # it goes back last, since readers look for the rank near the start
        document.setdefault("distributedInfo", {}).update(rank=self._rank.rank, world_size=self._rank.world_size)
        # Readers must know if ranks take turns on a device, for kernel times then show only whose turn it was.
        gpus = 1 if self._rank.on_cpu else torch.cuda.device_count()
        document["gorun"] = {
            "device": "cpu" if self._rank.on_cpu else "cuda",
            "ranks_per_gpu": math.ceil(self._rank.local_size / gpus),
        }
        for event in events:
            if "ts" in event:
                event["ts"] += trace.clock_offset_ns / 1000
        warnings = []
        timed = sorted((event for event in events if event["ph"] != "M"), key=lambda event: event["ts"])
        if 0 < trace.max_events < len(timed):
            events = [event for event in events if event["ph"] == "M"] + timed[: trace.max_events]
            warnings.append(f"the trace keeps the first {trace.max_events} of {len(timed)} events; trace fewer steps")
        if not self._rank.on_cpu and not any(event.get("cat") == "kernel" for event in timed):
            warnings.append("PyTorch's profiler recorded no kernel; CUPTI may be missing, or held by another profiler")
        document["traceEvents"] = events
        return warnings
