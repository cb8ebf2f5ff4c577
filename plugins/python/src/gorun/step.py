"""Timing a batch of steps."""

import time
from collections.abc import Callable

from . import plugin_pb2 as pb

# Names of phases that gorun interprets. Stragglers are found by the time spent computing, since a
# collective makes every rank's whole step equally long.
COMPUTE = "compute"
COMMUNICATION = "communication"

_NS_PER_SECOND = 1e9


class Step:
    """The step being timed. One instance serves all the steps of a batch, and collects their phases and metrics."""

    case: str
    """The case that the step belongs to."""

    def __init__(
        self, case: str, count: int, synchronize: Callable[[], object], peak_memory: Callable[[], int] | None
    ) -> None:
        self.case = case
        self._batch_size = count
        self._synchronize = synchronize
        self._peak_memory = peak_memory

        self._start_ns = 0
        self._phase_start_ns = 0
        self._has_phases = False  # whether the workload has called end_phase

        self._step_ns: list[int] = []
        self._phase_ns: dict[str, list[int]] = {}
        self._peak_bytes: dict[str, int] = {}
        self._metric_units: dict[str, str] = {}
        self._metric_values: dict[str, list[float]] = {}

    def end_phase(self, name: str) -> None:
        """Wait for the device, and add the time since the step began, or the last phase ended, to the phase."""
        self._synchronize()
        end_ns = time.perf_counter_ns()

        if name not in self._phase_ns:
            self._phase_ns[name] = [0] * self._batch_size

        index = len(self._step_ns)
        self._phase_ns[name][index] += end_ns - self._phase_start_ns

        if self._peak_memory:
            self._peak_bytes[name] = max(self._peak_bytes.get(name, 0), self._peak_memory())

        # PyTorch takes tens of microseconds to report its peak. The device is idle, so leave that time out of the step.
        self._phase_start_ns = time.perf_counter_ns()
        self._start_ns += self._phase_start_ns - end_ns

    def elapsed(self) -> float:
        """Wait for the device, and return the seconds since the step began, for computing rates."""
        self._synchronize()
        return (time.perf_counter_ns() - self._start_ns) / _NS_PER_SECOND

    def record(self, name: str, unit: str, value: float) -> None:
        """Add a finite value to a metric, at most once a step for each name. Results summarise it like step times."""
        self._metric_units.setdefault(name, unit)
        self._metric_values.setdefault(name, []).append(float(value))

    def _run(self, do_step: Callable[["Step"], object], delay_ns: int) -> None:
        """Do one step, after the sleep that --straggle injects, and record its time."""
        if self._peak_memory:
            self._peak_memory()  # resets the peak: memory used between steps belongs to no phase

        self._start_ns = time.perf_counter_ns()
        self._phase_start_ns = self._start_ns

        if delay_ns:
            time.sleep(delay_ns / _NS_PER_SECOND)
            self.end_phase(COMPUTE)

        work_start_ns = self._phase_start_ns
        do_step(self)

        if self._phase_start_ns != work_start_ns:
            self._has_phases = True

        # For a workload without phases, a compute phase would hold only the injected delay.
        if not self._has_phases:
            self._phase_ns.clear()

        self._synchronize()
        self._step_ns.append(time.perf_counter_ns() - self._start_ns)

    def _response(self, counters: dict[str, int]) -> pb.RunResponse:
        """Return what the batch has measured."""
        phases = [
            pb.Phase(name=name, step_ns=times, peak_bytes=self._peak_bytes.get(name))
            for name, times in sorted(self._phase_ns.items())
        ]
        metrics = [
            pb.Metric(name=name, unit=self._metric_units[name], values=values)
            for name, values in sorted(self._metric_values.items())
        ]

        return pb.RunResponse(step_ns=self._step_ns, counters=counters, phases=phases, metrics=metrics)
