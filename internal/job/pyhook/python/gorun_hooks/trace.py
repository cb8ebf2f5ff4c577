"""Records a window of an unmodified PyTorch script with torch.profiler. internal/job/trace.go chooses the window.

A step ends when the script's first optimizer has stepped. The profiler follows the thread that starts it, so a window
of time is opened and closed on the main thread, by a signal handler.
"""

from __future__ import annotations

import _thread
import atexit
import functools
import json
import os
import signal
import sys
import threading
import time
import warnings

from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

# No such signal is ever sent: Python is only told to run its handler.
_SIGNAL = signal.SIGRTMAX - 3
_RETRY_SECONDS = 0.02


def install(variable: str) -> None:
    window = json.loads(os.environ[variable])
    main_thread = _MainThread()
    began = time.monotonic()

    def on_torch(torch: Any) -> None:
        # This process is the rank. Its children, such as a data loader's workers, may import torch too.
        os.environ.pop(variable, None)
        _Tracer(torch, window, main_thread, began)

    when_imported("torch", on_torch)


class _MainThread:
    """Runs one action at a time on the main thread, between two of the script's own operations."""

    def __init__(self) -> None:
        self._action: Callable[[], None] | None = None
        self._timer: threading.Timer | None = None
        signal.signal(_SIGNAL, self._handle)

    def schedule(self, seconds: float, action: Callable[[], None]) -> None:
        """Replace whatever was scheduled."""
        self.cancel()
        self._action = action
        self._timer = threading.Timer(max(0, seconds), _thread.interrupt_main, [_SIGNAL])
        self._timer.daemon = True
        self._timer.start()

    def cancel(self) -> None:
        self._action = None
        if self._timer:
            self._timer.cancel()

    def _handle(self, _: int, frame: FrameType | None) -> None:
        action, self._action = self._action, None

        if action and _is_delicate(frame):
            self.schedule(_RETRY_SECONDS, action)
        elif action:
            action()


def _is_delicate(frame: FrameType | None) -> bool:
    """The profiler imports modules and starts CUDA, which it must not do in the middle of either, or of itself."""
    while frame is not None:
        code = frame.f_code
        is_the_tracers = code.co_filename == __file__ and code.co_name != "step"
        if is_the_tracers or code.co_name in ("_find_and_load", "_lazy_init"):
            return True
        frame = frame.f_back

    return False


class _Recording:
    """One run of the profiler. It warms up from when it is made until it is started."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._step: Any = None
        self.is_started = False

        activities = [torch.profiler.ProfilerActivity.CPU]
        if torch.cuda.is_available():
            activities.append(torch.profiler.ProfilerActivity.CUDA)

        # There is only one cycle.
        warnings.filterwarnings("ignore", ".*Profiler clears events at the end of each cycle")

        self._profile = torch.profiler.profile(activities=activities, record_shapes=True)
        self._profile.prepare_trace()

    def start(self) -> None:
        self._profile.start_trace()
        self.is_started = True

    def begin_step(self, number: int) -> None:
        self._end_step()
        self._step = self._torch.profiler.record_function(f"ProfilerStep#{number}")
        self._step.__enter__()

    def _end_step(self) -> None:
        if self._step:
            self._step.__exit__(None, None, None)
            self._step = None

    def stop(self) -> None:
        if not self.is_started:
            self.start()  # the profiler cannot be stopped otherwise

        self._end_step()
        self._profile.stop_trace()

    def write(self, path: str) -> None:
        """A rank that is killed meanwhile leaves no file that would be taken for its trace."""
        partial = path + ".partial"
        self._profile.export_chrome_trace(partial)
        os.replace(partial, path)


class _Tracer:
    """Opens and closes the window, as the script steps and as time passes."""

    def __init__(self, torch: Any, window: dict[str, Any], main_thread: _MainThread, began: float) -> None:
        self._torch = torch
        self._main_thread = main_thread
        self._path = os.path.join(window["dir"], f"rank-{os.environ['RANK']}.json")
        self._start_step: int | None = window["start_step"]
        self._start_time: float = began + window["start_seconds"]
        self._length_in_steps: int = window["steps"]
        self._length_in_seconds: float = window["seconds"]

        self._recording: _Recording | None = None
        self._is_over = False
        self._is_own_profiler = False
        self._optimizer: int | None = None
        self._steps_done = 0

        # With both lengths, the window is one of time until the script turns out to have steps.
        self._is_provisional = bool(self._length_in_steps and self._length_in_seconds)
        self._awaits_work = False

        self._watch_optimizers()
        self._yield_to_other_profilers()
        atexit.register(self._guarded(self._close))
        os.register_at_fork(after_in_child=self._abandon)

        if self._is_provisional or (self._start_step is None and not window["start_seconds"]):
            self._watch_for_work()
        elif self._start_step is None and self._length_in_seconds:
            main_thread.schedule(self._start_time - time.monotonic(), self._guarded(self._open_for_time))

    def _guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        """The script goes on whatever becomes of its trace."""

        def run(*args: Any) -> None:
            try:
                if not self._is_over:
                    action(*args)
            except Exception as error:
                self._abandon()
                print(f"gorun: --trace failed: {error!r}", file=sys.stderr)

        return run

    def _abandon(self) -> None:
        self._is_over = True
        self._recording = None

    def _watch_optimizers(self) -> None:
        """PyTorch's own step hooks run inside the optimizer's span, which a step's span must not cut in two."""
        optimizer_class = self._torch.optim.Optimizer
        add_span = optimizer_class.profile_hook_step
        on_step = self._guarded(self._on_step)
        is_compiling = getattr(getattr(self._torch, "compiler", None), "is_compiling", bool)

        def add_span_and_count(original: Callable[..., Any]) -> Callable[..., Any]:
            with_span = add_span(original)

            @functools.wraps(original)
            def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
                result = with_span(optimizer, *args, **kwargs)
                if not is_compiling():
                    on_step(id(optimizer))
                return result

            return step

        optimizer_class.profile_hook_step = staticmethod(add_span_and_count)

    def _yield_to_other_profilers(self) -> None:
        """A process can have only one profiler running, and the script's own comes first."""
        profile_class = self._torch.autograd.profiler.profile
        initialise = profile_class.__init__

        def close() -> None:
            print("gorun: --trace ends here, because the script starts a profiler of its own", file=sys.stderr)
            self._close()

        def close_first(profile: Any, enabled: bool = True, *args: Any, **kwargs: Any) -> None:
            if enabled and not self._is_own_profiler:
                self._guarded(close)()
            initialise(profile, enabled, *args, **kwargs)

        profile_class.__init__ = close_first

    def _watch_for_work(self) -> None:
        """Open a window of time once the script has joined its process group, or has started CUDA."""
        torch = self._torch
        on_work = self._guarded(self._on_work)
        self._awaits_work = True

        torch.cuda._lazy_call(lambda: self._main_thread.schedule(0, on_work) if self._awaits_work else None)

        if torch.distributed.is_available():
            join = torch.distributed.init_process_group

            @functools.wraps(join)
            def join_and_open(*args: Any, **kwargs: Any) -> None:
                join(*args, **kwargs)
                if threading.current_thread() is threading.main_thread():
                    on_work()

            torch.distributed.init_process_group = join_and_open

        # The script may do neither. But where there is a GPU, the profiler would start CUDA before the script has
        # chosen its device, or forked.
        if not torch.version.cuda or not os.path.exists("/dev/nvidiactl"):
            self._guarded(self._open_for_time)()

    def _on_work(self) -> None:
        if self._awaits_work:
            self._awaits_work = False
            self._open_for_time()

    def _on_step(self, optimizer: int) -> None:
        self._optimizer = self._optimizer or optimizer
        if optimizer != self._optimizer:
            return

        self._steps_done += 1

        if self._is_provisional:
            self._is_provisional = False
            self._awaits_work = False
            self._length_in_seconds = 0
            self._discard()

        if self._start_step is None and self._length_in_steps and time.monotonic() >= self._start_time:
            self._start_step = self._steps_done + 1

        if self._start_step is not None:
            self._follow_steps(self._steps_done - self._start_step)

    def _follow_steps(self, steps_in_window: int) -> None:
        if steps_in_window < -1:
            return

        recording = self._recording or self._prepare()
        if steps_in_window == -1:
            return

        if self._length_in_steps and steps_in_window >= self._length_in_steps:
            self._close()
            return

        if not recording.is_started:
            self._start(recording)

        recording.begin_step(self._steps_done)

    def _open_for_time(self) -> None:
        self._discard()
        self._start(self._prepare())

    def _prepare(self) -> _Recording:
        self._is_own_profiler = True
        try:
            self._recording = _Recording(self._torch)
        finally:
            self._is_own_profiler = False

        return self._recording

    def _start(self, recording: _Recording) -> None:
        recording.start()

        if self._length_in_seconds:
            self._main_thread.schedule(self._length_in_seconds, self._guarded(self._on_time_up))

    def _on_time_up(self) -> None:
        self._close()

        # A later step, or the start of the real work, replaces this trace.
        self._is_over = not self._is_provisional and not self._awaits_work

    def _discard(self) -> None:
        self._main_thread.cancel()

        recording, self._recording = self._recording, None
        if recording:
            recording.stop()

    def _close(self) -> None:
        recording = self._recording
        has_events = recording is not None and recording.is_started

        self._is_over = True
        self._discard()

        if recording and has_events:
            recording.write(self._path)
