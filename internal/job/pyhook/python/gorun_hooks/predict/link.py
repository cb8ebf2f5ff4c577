"""Talks to gorun, through the stand-in NCCL that is preloaded into this process."""

from __future__ import annotations

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn


@functools.lru_cache(maxsize=None)  # noqa: UP033 (functools.cache needs Python 3.9)
def library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def tell(*words: object) -> None:
    line = " ".join(map(str, words)).replace("\n", " ")
    library().gorun_predict_tell(line.encode())


def refuse(reason: str) -> NoReturn:
    """End the prediction. No exception is raised, since the script might catch it and go on."""
    tell("refuse", reason)
    await_end()


def await_end() -> NoReturn:
    """Wait for gorun to kill the whole rank. If this process exited, a shell script would go on to its next command."""
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()

    library().gorun_predict_await_end()
    raise AssertionError("gorun_predict_await_end does not return")


def uses_gpu() -> bool:
    return bool(sys.modules["torch"].cuda.is_initialized())


def mark(label: str) -> None:
    """Have gorun time the point that the current stream has been given work up to."""
    stream = sys.modules["torch"].cuda.current_stream().cuda_stream if uses_gpu() else 0
    library().gorun_predict_mark(label.encode(), ctypes.c_void_p(stream), uses_gpu())


def replace(owner: Any, name: str, replacement: Callable[[Any, dict[str, Any]], Any]) -> None:
    """Replace a function, if this version has it, with one that takes the original and the arguments by name."""
    original = getattr(owner, name, None)
    if original is None:
        return

    signature = inspect.signature(original)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return replacement(original, bound.arguments)

    setattr(owner, name, wrapper)
