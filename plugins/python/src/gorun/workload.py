"""The base class of workloads, and the values that gorun exchanges with them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from .params import Plugin
from .step import Step
from .store import Store


@dataclass
class Job:
    """What the user asked for. Its parameters are the workload's attributes."""

    cases: Sequence[str]
    """The cases that will be run."""
    on_cpu: bool
    """True if the job has no GPU."""
    world_size: int
    """The number of ranks, over all nodes."""
    nodes: int


@dataclass
class Plan:
    """How a workload would run a job. The default runs the job as it is."""

    params: Mapping[str, int | float | bool | str] = field(default_factory=dict)
    """Values that replace the job's, for defaults that depend on other things."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """For each case that has nothing to measure, the reason."""
    device_bytes: int = 0
    """What one rank will allocate, so that a job that cannot fit is refused at once."""
    cases: Sequence[str] = ()
    """Cases that replace the job's, if there are any: one for each of a range of sizes, say."""
    steps: int = 0
    """How many steps to measure if the user gives neither --steps nor --duration."""


@dataclass
class Work:
    """The arithmetic of one rank's step. With it, results give the share of the GPU's peak that the step reaches."""

    flops: float
    """The operations that the model needs."""
    recomputed_flops: float = 0
    """The operations that are repeated on top of that, as in activation checkpointing."""
    precision: str = "fp32"
    """fp64, fp32, tf32, fp16, bf16 or fp8."""


@dataclass
class Trace:
    """What one rank is to record."""

    path: Path
    """The file to write, in the JSON format of PyTorch's profiler."""
    steps: int
    """How many steps to record."""
    max_events: int
    """The most events to keep."""
    clock_offset_ns: int
    """Added to this node's wall clock, it gives rank 0's."""


class Profiler(Protocol):
    """Records what a rank's steps do."""

    def range(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Mark a step for a profiler outside gorun, such as nsys. It runs for every step, untimed."""

    def trace(self, trace: Trace, step: Callable[[], None]) -> Sequence[str]:
        """Call `step` once unrecorded and once for each of the trace's steps, write the file, and return warnings."""


@dataclass
class Rank(Job):
    """One process's place in the job. If the workload has imported torch, the last three fields are filled for it."""

    rank: int
    local_rank: int
    local_size: int
    """The number of ranks on this node."""
    device_ordinal: int
    """The CUDA device that this rank should use."""
    scratch_dir: Path
    """Private to the job on this node, and removed at its end."""
    store: Store
    """A key-value store that all ranks share, with barriers and gathers. Do not use it inside a step."""
    cleanups: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Closed at teardown, even if `setup` failed."""
    counters: dict[str, Callable[[], int]] = field(default_factory=dict)
    """Running totals, by name. Results give how much each grew over the measured steps."""
    synchronize: Callable[[], object] | None = None
    """Waits for the device. It is called, and timed, at the end of each step and phase."""
    peak_memory: Callable[[], int] | None = None
    """Returns the most device bytes allocated since its last call, so that results give each phase's peak."""
    profiler: Profiler | None = None
    """Serves --trace."""


class Workload(Plugin):
    """Something to measure. Only `step` is required.

    gorun owns warm-up, how many steps each rank runs, telemetry and statistics. Every method runs on the main thread.
    """

    cases: ClassVar[Sequence[str]] = ()
    """What can be measured, in running order. If empty, the one case has the workload's name."""

    def plan(self, job: Job) -> Plan:
        """Plan the job, in a process of its own before any rank starts. Raise `UsageError` to refuse it."""
        return Plan()

    def setup(self, rank: Rank) -> None:
        """Prepare one rank."""

    def work(self, case: str) -> Work | None:
        """State the arithmetic of a step, after `setup`."""
        return None

    def align(self, case: str) -> None:
        """Synchronise the ranks more closely, with a collective. It runs untimed before each batch of steps."""

    def step(self, step: Step) -> None:
        """Do one step. All of the call is timed."""
        raise NotImplementedError(f"{type(self).__name__} defines no step(self, step)")

    def verify(self, case: str) -> None:
        """Check the last step's result, untimed. Any exception fails the run."""
