"""Lets any rank's debugger read commands from gorun's standard input, when that is a pipe or a file.

Such input is data for rank 0, and the other ranks read /dev/null. A rank gets the input only once it starts a debugger.
"""

from __future__ import annotations

import os

from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STDIN = 0


def install(input_path: str) -> None:
    def patch(bdb: Any) -> None:
        original = bdb.Bdb.__init__

        def take_input_first(*args: Any, **kwargs: Any) -> None:
            _take_input(input_path)
            original(*args, **kwargs)

        bdb.Bdb.__init__ = take_input_first

    # pdb, ipdb and torch.distributed.breakpoint are all built on this module.
    when_imported("bdb", patch)


def _take_input(path: str) -> None:
    try:
        if not os.path.samestat(os.fstat(_STDIN), os.stat(os.devnull)):
            return

        # Without O_NONBLOCK, opening a named pipe whose writer has gone would wait for another.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        os.write(2, f"gorun: the debugger has no input ({error}); pass --stdin RANK\n".encode())
        return

    os.set_blocking(descriptor, True)
    os.dup2(descriptor, _STDIN)
    os.close(descriptor)
