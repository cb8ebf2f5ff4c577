"""Timing a batch of steps."""

import time
from collections.abc import Callable

from . import plugin_pb2 as pb

# Names of phases that gorun interprets. Stragglers are found by the time spent computing, since a
# collective makes every rank's whole step equally long.
COMPUTE = "compute"
COMMUNICATION = "communication"


class Step:
    """The step being timed."""

    case: str
    """The case that it belongs to."""

    def __init__(
        self, case: str, count: int, synchronize: Callable[[], object], peak_memory: Callable[[], int] | None
    ) -> None:
        self.case = case
        self._count, self._synchronize, self._peak_memory = count, synchronize, peak_memory
        self._start = self._mark = 0
        self._marks_phases = False
        self._step_ns: list[int] = []
        self._phase_ns: dict[str, list[int]] = {}
        self._peak_bytes: dict[str, int] = {}
        self._metrics: dict[str, tuple[str, list[float]]] = {}

    def end_phase(self, name: str) -> None:
        """Wait for the device, and add the time since the step began, or the last phase ended, to the phase."""
        self._synchronize()
        ended = time.perf_counter_ns()
        if name not in self._phase_ns:
            self._phase_ns[name] = [0] * self._count
        self._phase_ns[name][len(self._step_ns)] += ended - self._mark
        if self._peak_memory:
            self._peak_bytes[name] = max(self._peak_bytes.get(name, 0), self._peak_memory())
        # PyTorch takes tens of microseconds to give its peak. The device is idle, so the clock can stop for that.
        self._mark = time.perf_counter_ns()
        self._start += self._mark - ended

    def elapsed(self) -> float:
        """Wait for the device, and return the seconds since the step began, from which it works out its rates."""
        self._synchronize()
        return (time.perf_counter_ns() - self._start) / 1e9

    def record(self, name: str, unit: str, value: float) -> None:
        """Note a finite figure, at most once a step for each name. Results summarise it as they do step times."""
        self._metrics.setdefault(name, (unit, []))[1].append(float(value))

    def _time(self, do: Callable[["Step"], object], delay_ns: int) -> None:
        if self._peak_memory:
            self._peak_memory()  # what was held between steps belongs to no phase
        self._start = self._mark = time.perf_counter_ns()
        if delay_ns:
            time.sleep(delay_ns / 1e9)
            self.end_phase(COMPUTE)
        begun = self._mark
        do(self)
        self._marks_phases |= self._mark != begun
        if not self._marks_phases:
            self._phase_ns.clear()  # the planted wait alone is not the workload's computing
        self._synchronize()
        self._step_ns.append(time.perf_counter_ns() - self._start)

    def _response(self, counters: dict[str, int]) -> pb.RunResponse:
        return pb.RunResponse(
            step_ns=self._step_ns,
            counters=counters,
            phases=[
                pb.Phase(name=name, step_ns=times, peak_bytes=self._peak_bytes.get(name))
                for name, times in sorted(self._phase_ns.items())
            ],
            metrics=[
                pb.Metric(name=name, unit=unit, values=values) for name, (unit, values) in sorted(self._metrics.items())
            ],
        )
