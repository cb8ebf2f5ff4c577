"""Ends a step after each cycle of calls to the script's optimizers, and stops the script when gorun has seen enough."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import sys
import time
import weakref
from typing import Any

from . import link
from .cycle import Cycle, identify_call

# Asking the driver for its memory takes too long to do after every short step.
MEMORY_INTERVAL_SECONDS = 0.2
# This allows two steps of a large model with an optimizer for each parameter.
MAX_CALLS_WITHOUT_PERIOD = 4096


def patch(module: Any) -> None:
    import torch

    counter = _StepCounter()

    def on_creation(original: Any, given: dict[str, Any]) -> None:
        counter.announce(given["self"])
        original(**given)

    def after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
        counter.after_step(optimizer)

    link.replace(module.Optimizer, "__init__", on_creation)
    module.register_optimizer_step_post_hook(torch._disable_dynamo(after_step))


class _StepCounter:
    def __init__(self) -> None:
        self._pid = 0  # of the process that announced; a data loader's fork must stay silent
        self._cycle = Cycle()
        self._calls = 0
        # For each optimizer, the number of its latest call among all calls, or 0.
        self._latest_call: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._memory_due = 0.0
        self._profiler: Any = None

    def announce(self, optimizer: Any) -> None:
        self._latest_call[optimizer] = 0

        if not self._pid:
            self._pid = os.getpid()
            link.tell("optimizer")
            atexit.register(self._finish)

    def after_step(self, optimizer: Any) -> None:
        self._calls += 1
        self._latest_call[optimizer] = self._calls
        self._cycle.add(identify_call(optimizer))

        if self._cycle.calls_without_period > MAX_CALLS_WITHOUT_PERIOD:
            link.refuse("its calls of an optimizer's step() come in no fixed order, so they show no step of training")

        if self._cycle.is_new():
            self._drop_trace()
            link.tell("cycle", self._cycle.period)

        if self._cycle.ends_step():
            self._end_step()

    def _end_step(self) -> None:
        link.mark("step")
        if time.monotonic() >= self._memory_due:
            self._report_memory()
        if self._profiler:
            self._profiler.step()

        reply = chr(link.library().gorun_predict_step())
        if reply == "t":
            self._start_trace()
        elif reply == "s":
            self._finish()
            link.await_end()

    def _report_memory(self) -> None:
        import torch

        self._memory_due = time.monotonic() + MEMORY_INTERVAL_SECONDS
        if link.uses_gpu():
            peak = torch.cuda.max_memory_reserved()
            link.tell("reserved", peak)
            link.library().gorun_predict_report_memory(ctypes.c_long(peak - torch.cuda.memory_reserved()))

    def _start_trace(self) -> None:
        import torch.profiler

        if link.uses_gpu():
            torch.cuda.synchronize()

        # Only a profiler with a schedule marks its steps.
        self._profiler = torch.profiler.profile(schedule=lambda step: torch.profiler.ProfilerAction.RECORD)
        self._profiler.start()
        self._profiler.add_metadata_json("gorun_predicted", json.dumps(True))

    def _drop_trace(self) -> None:
        if self._profiler:
            self._profiler.stop()
            self._profiler = None

    def _warn_of_missed_calls(self) -> None:
        if not self._cycle.period:
            return

        if not self._cycle.holds:
            link.tell("doubt", "its last calls of step() broke the order of the earlier ones, so a step may be longer")
            return

        for optimizer, call in self._latest_call.items():
            if call <= self._calls - self._cycle.period:
                name = type(optimizer).__name__
                link.tell("doubt", f"an optimizer ({name}) is in no measured step; if it steps rarely, raise --steps")

    def _finish(self) -> None:
        if os.getpid() != self._pid:
            return

        self._warn_of_missed_calls()
        self._report_memory()
        link.library().gorun_predict_finish()

        if self._profiler:
            self._profiler.stop()
            self._profiler.export_chrome_trace(os.environ["GORUN_PREDICT_TRACE"])


def watch_for_out_of_memory() -> None:
    previous = sys.excepthook

    def hook(kind: Any, error: BaseException, traceback: Any) -> None:
        if _is_out_of_memory(error):
            link.tell("out-of-memory")
        previous(kind, error, traceback)

    sys.excepthook = hook


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Frameworks wrap the error in their own, so its causes count too."""
    max_causes = 16
    torch = sys.modules.get("torch")

    for _ in range(max_causes):
        if error is None or torch is None:
            break
        if isinstance(error, torch.cuda.OutOfMemoryError):
            return True
        error = error.__cause__ or error.__context__

    return False
