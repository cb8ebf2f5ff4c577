"""Ends a step wherever the script's first optimizer does, and stops the script when gorun has seen enough."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import sys
import time
from typing import Any

from . import link

# Asking the driver for its memory takes too long to do after every short step.
MEMORY_INTERVAL_SECONDS = 0.2


def patch(module: Any) -> None:
    import torch

    counter = _StepCounter()

    def on_creation(original: Any, given: dict[str, Any]) -> None:
        counter.announce()
        original(**given)

    def after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
        counter.after_step(optimizer)

    link.replace(module.Optimizer, "__init__", on_creation)
    module.register_optimizer_step_post_hook(torch._disable_dynamo(after_step))


class _StepCounter:
    def __init__(self) -> None:
        self._pid = 0  # of the process that announced; a data loader's fork must stay silent
        self._first_optimizer: Any = None
        self._memory_due = 0.0
        self._profiler: Any = None

    def announce(self) -> None:
        if not self._pid:
            self._pid = os.getpid()
            link.tell("optimizer")
            atexit.register(self._finish)

    def after_step(self, optimizer: Any) -> None:
        if self._first_optimizer is None:
            self._first_optimizer = optimizer
        if optimizer is not self._first_optimizer:
            return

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
            link.exit_now(0)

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

    def _finish(self) -> None:
        if os.getpid() != self._pid:
            return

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
