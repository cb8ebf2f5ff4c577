"""What a workload's author writes, and what gorun gives it."""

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
    """Those that will be run."""
    on_cpu: bool
    world_size: int
    nodes: int


@dataclass
class Plan:
    """What a workload makes of a job."""

    params: Mapping[str, int | float | bool | str] = field(default_factory=dict)
    """Values that replace the job's, for defaults that depend on other things."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """For each case that has nothing to measure, the reason."""
    device_bytes: int = 0
    """What one rank will allocate, so that a job that cannot fit is refused at once."""
    cases: Sequence[str] = ()
    """If any, they replace the job's: one for each of a range of sizes, say."""
    steps: int = 0
    """How many to measure if the user gives neither --steps nor --duration."""


@dataclass
class Work:
    """The arithmetic of one rank's step. With it, results give the share of the GPU's peak that the step reaches."""

    flops: float
    """What the model needs."""
    recomputed_flops: float = 0
    """What is done again besides, as in activation checkpointing."""
    precision: str = "fp32"
    """fp64, fp32, tf32, fp16, bf16 or fp8."""


@dataclass
class Trace:
    """What one rank is to record."""

    path: Path
    """The file to write, in the JSON format of PyTorch's profiler."""
    steps: int
    max_events: int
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
    device_ordinal: int
    scratch_dir: Path
    """Private to the job on this node, and removed at its end."""
    store: Store
    """Reaches the other ranks. Do not use it inside a step."""
    cleanups: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Closed at teardown, after a failed set-up too."""
    counters: dict[str, Callable[[], int]] = field(default_factory=dict)
    """Running totals, by name. Results give how much each grew over the measured steps."""
    synchronize: Callable[[], object] | None = None
    """Waits for the device. It is called, and timed, at the end of each step and phase."""
    peak_memory: Callable[[], int] | None = None
    """Returns the most device bytes held since its last call, so that results give each phase's peak."""
    profiler: Profiler | None = None


class Workload(Plugin):
    """Something to measure. Only `step` is required.

    gorun owns warm-up, how many steps each rank runs, telemetry and statistics. Every method runs on the main thread.
    """

    cases: ClassVar[Sequence[str]] = ()
    """What can be measured, in the order of running. If empty, the one case has the workload's name."""

    def plan(self, job: Job) -> Plan:
        """Runs in a process of its own before any rank starts. Raise `UsageError` to refuse the job."""
        return Plan()

    def setup(self, rank: Rank) -> None:
        """Prepare one rank."""

    def work(self, case: str) -> Work | None:
        """State the arithmetic of a step, after `setup`."""
        return None

    def align(self, case: str) -> None:
        """Runs untimed before each batch, just after the ranks have met: the place for a collective to line them up."""

    def step(self, step: Step) -> None:
        """Do one step. All of the call is timed."""
        raise NotImplementedError(f"{type(self).__name__} defines no step(self, step)")

    def verify(self, case: str) -> None:
        """Check the last step's answer, untimed. Any exception fails the run."""
