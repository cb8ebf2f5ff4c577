"""A rank's PyTorch device, process group and profiler."""

import contextlib
import gzip
import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from warnings import filterwarnings

import torch
import torch.distributed as dist

from .workload import Rank, Trace

_JSONObject = dict[str, Any]

# In Chrome's trace format, times are in microseconds, and events that only name a thread or process have this "ph".
_NS_PER_MICROSECOND = 1000
_METADATA_PHASE = "M"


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

    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend)
    rank.cleanups.callback(dist.destroy_process_group)


def instrument(rank: Rank) -> None:
    """Fill in the hooks that the workload has left empty. The SDK calls it for any workload that imports torch."""
    rank.profiler = rank.profiler or _Profiler(rank)

    if torch.cuda.is_initialized():
        rank.synchronize = rank.synchronize or torch.cuda.synchronize
        rank.peak_memory = rank.peak_memory or _take_peak_memory


def _take_peak_memory() -> int:
    """Return the peak of PyTorch's allocator in bytes, and reset it."""
    peak = int(torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"]["peak"])
    torch.cuda.reset_peak_memory_stats()
    return peak


class _Profiler:
    """Serves --trace with torch.profiler, and marks steps with NVTX."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank

    def range(self, name: str) -> contextlib.AbstractContextManager[object]:
        if not torch.cuda.is_initialized():
            return contextlib.nullcontext()

        # The first argument is a format string, which a case's name must not be taken for.
        marker: contextlib.AbstractContextManager[object] = torch.cuda.nvtx.range("{}", name)
        return marker

    def trace(self, trace: Trace, step: Callable[[], None]) -> Sequence[str]:
        document = self._record(trace.steps, step)

        # The events go back in last, since readers look for the rank near the start of the file.
        events = document.pop("traceEvents")
        self._add_rank(document)
        _shift_clock(events, trace.clock_offset_ns)
        document["traceEvents"], warnings = _limit_events(events, trace.max_events)

        has_kernels = any(event.get("cat") == "kernel" for event in events)
        if not self._rank.on_cpu and not has_kernels:
            warnings.append("PyTorch's profiler recorded no kernel; CUPTI may be missing, or held by another profiler")

        _write_json(trace.path, document)
        return warnings

    def _record(self, steps: int, step: Callable[[], None]) -> _JSONObject:
        """Run one step to warm up, and record the rest. Return the trace as PyTorch wrote it."""
        activities = [torch.profiler.ProfilerActivity.CPU]
        if torch.cuda.is_initialized():
            activities.append(torch.profiler.ProfilerActivity.CUDA)

        raw_path = self._rank.scratch_dir / f"torch-trace-{self._rank.rank}.json"
        filterwarnings("ignore", ".*Profiler clears events at the end of each cycle")  # there is only one cycle

        with torch.profiler.profile(
            activities=activities,
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=steps, repeat=1),
            on_trace_ready=lambda profile: profile.export_chrome_trace(str(raw_path)),
        ) as profile:
            for _ in range(1 + steps):
                step()
                profile.step()

        document: _JSONObject = json.loads(raw_path.read_text(errors="replace"), strict=False)
        raw_path.unlink()
        return document

    def _add_rank(self, document: _JSONObject) -> None:
        """Name the rank, which PyTorch does only in a process group, and say how many ranks share its device."""
        rank = self._rank
        document.setdefault("distributedInfo", {}).update(rank=rank.rank, world_size=rank.world_size)

        # Where ranks share a device, kernel times include the other ranks' time slices, which readers must know.
        devices = 1 if rank.on_cpu else torch.cuda.device_count()
        document["gorun"] = {
            "device": "cpu" if rank.on_cpu else "cuda",
            "ranks_per_gpu": math.ceil(rank.local_size / devices),
        }


def _shift_clock(events: list[_JSONObject], offset_ns: int) -> None:
    for event in events:
        if "ts" in event:
            event["ts"] += offset_ns / _NS_PER_MICROSECOND


def _limit_events(events: list[_JSONObject], limit: int) -> tuple[list[_JSONObject], list[str]]:
    """Return the metadata and the earliest `limit` other events, with a warning if any was dropped. 0 is no limit."""
    metadata = [event for event in events if event["ph"] == _METADATA_PHASE]
    timed = [event for event in events if event["ph"] != _METADATA_PHASE]
    if limit <= 0 or len(timed) <= limit:
        return events, []

    timed.sort(key=lambda event: event["ts"])
    warning = f"the trace keeps the first {limit} of {len(timed)} events; trace fewer steps"
    return metadata + timed[:limit], [warning]


def _write_json(path: Path, document: _JSONObject) -> None:
    data = json.dumps(document).encode()
    if path.suffix == ".gz":
        data = gzip.compress(data)

    path.write_bytes(data)
