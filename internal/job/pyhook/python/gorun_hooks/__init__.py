"""What gorun does inside a rank's Python. Each hook is turned on by a variable, which pyhook.go describes."""

from __future__ import annotations

import os
import sys

_TRACE_VARIABLE = "GORUN_TRACE_WINDOW"
_OLDEST_VERSION_TO_TRACE = (3, 10)

_is_installed = False


def install() -> None:
    global _is_installed

    # A gorun that runs inside a rank puts a second copy on the path.
    if _is_installed:
        return
    _is_installed = True

    debugger_input = os.environ.pop("GORUN_DEBUGGER_INPUT", "")
    stacks_socket = os.environ.get("GORUN_STACKS_SOCKET")
    trace_window = os.environ.get(_TRACE_VARIABLE)
    is_predicted = bool(os.environ.get("GORUN_PREDICT_SOCKET"))

    if debugger_input:
        from . import debugger

        debugger.install(debugger_input)

    if stacks_socket:
        from . import stacks

        stacks.install(stacks_socket)

    if trace_window and sys.version_info >= _OLDEST_VERSION_TO_TRACE:
        from . import trace

        trace.install(_TRACE_VARIABLE)

    if is_predicted:
        from . import predict

        predict.install()

    if not stacks_socket and not trace_window and not is_predicted:
        _leave_python_path()


def _leave_python_path() -> None:
    """Give the script, and its children, the PYTHONPATH that the user set."""
    directory = os.path.dirname(os.path.dirname(__file__))
    others = [entry for entry in os.environ.pop("PYTHONPATH", directory).split(os.pathsep) if entry != directory]

    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
