"""The agent that tells gorun where this process is. internal/job/stacks/agent.go describes the protocol."""

from __future__ import annotations

import _thread
import faulthandler
import json
import os
import signal
import socket
import sys

from . import flight_recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_VERSION = 1
_MAX_FRAMES = 100
# Real-time signals have no meaning of their own, and libraries take them from the lowest upwards.
_SIGNAL = signal.SIGRTMAX - 2


def install(socket_path: str) -> None:
    agent = _Agent(socket_path)
    agent.start()

    # A forked child, such as a data loader's worker, has no thread but the one that forked.
    os.register_at_fork(after_in_child=agent.start)


class _Agent:
    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._connection = -1
        self._inode = 0
        self._main_thread = 0

    def start(self) -> None:
        faulthandler.unregister(_SIGNAL)
        if self._is_connected():
            os.close(self._connection)

        try:
            self._connect()
        except OSError:
            return  # gorun has gone, or this process is in a container without its directory

        self._main_thread = _thread.get_ident()
        faulthandler.register(_SIGNAL, self._connection, all_threads=True)

        # The thread inherits this mask, so it takes none of the script's signals. `threading` does not list it.
        mask = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {_SIGNAL})
        try:
            _thread.start_new_thread(self._serve, ())
        except RuntimeError:
            pass  # the process may have no more threads
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _connect(self) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None)
            connection.connect(self._socket_path)
            self._connection = connection.detach()

        self._inode = os.fstat(self._connection).st_ino

    def _is_connected(self) -> bool:
        """False once the script has closed the descriptor, whose number may then be one of its own files."""
        try:
            return os.fstat(self._connection).st_ino == self._inode
        except OSError:
            return False

    def _serve(self) -> None:
        greeting = {
            "version": _VERSION,
            "language": "python",
            "pid": os.getpid(),
            "signal": _SIGNAL,
            "agent_thread": _thread.get_native_id(),
            "main_thread": self._main_thread,
            "descriptor": self._connection,
            "inode": self._inode,
        }

        try:
            self._send(greeting)

            while self._is_connected() and (requests := os.read(self._connection, 4096).split()):
                request = int(requests[-1])  # gorun has given up on any earlier ones
                self._send({"request": request, "threads": self._threads()})
                self._send({"request": request, "process_groups": flight_recorder.read(), "last": True})
        except OSError:
            pass  # gorun has gone

    def _send(self, message: dict[str, Any]) -> None:
        data = json.dumps(message).encode() + b"\n"
        while data and self._is_connected():
            data = data[os.write(self._connection, data) :]

    def _threads(self) -> list[dict[str, Any]]:
        frames = sys._current_frames()
        del frames[_thread.get_ident()]

        threading = sys.modules.get("threading")
        names = {thread.ident: thread.name for thread in getattr(threading, "enumerate", list)()}
        names[self._main_thread] = "MainThread"

        main_first = sorted(frames, key=lambda ident: ident != self._main_thread)
        return [{"name": names.get(ident, ""), "frames": _walk(frames[ident])} for ident in main_first]


def _walk(frame: FrameType | None) -> list[dict[str, Any]]:
    frames: list[dict[str, Any]] = []

    while frame is not None and len(frames) < _MAX_FRAMES:
        frames.append({"function": frame.f_code.co_name, "file": frame.f_code.co_filename, "line": frame.f_lineno})
        frame = frame.f_back

    return frames
