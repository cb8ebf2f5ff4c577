"""Finds how many calls of an optimizer's step() make one step of training.

Most scripts make one. DeepSpeed makes one for each parameter group, and a GAN steps one optimizer several times for
each step of the other. So a step is the shortest cycle of calls that repeats.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any


def identify_call(optimizer: Any) -> int:
    """Tell calls apart by the parameters that they update, and by where in the script they are made."""
    parameters = [id(parameter) for group in optimizer.param_groups for parameter in group["params"][:1]]
    places = []

    frame: Any = sys._getframe()
    while frame:
        places.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back

    return hash((*parameters, *places))


class Cycle:
    def __init__(self) -> None:
        self.period = 0  # the calls in a step, as last found
        self.holds = False  # whether the latest call kept to that period
        self.calls_without_period = 0
        self._calls: list[Hashable] = []
        self._found_at = 0  # how many calls there were then

    def add(self, call: Hashable) -> None:
        self._calls.append(call)
        if self.holds and call == self._calls[-1 - self.period]:
            return

        period = _find_period(self._calls)
        self.holds = period > 0

        if self.holds:
            self.period = period
            self.calls_without_period = 0
            self._found_at = len(self._calls)
        else:
            self.calls_without_period += 1

    def is_new(self) -> bool:
        """Whether the latest call ended the second step of a new cycle, which replaces any earlier one."""
        return self._found_at == len(self._calls)

    def ends_step(self) -> bool:
        return self.holds and (len(self._calls) - self._found_at) % self.period == 0


def _find_period(calls: list[Hashable]) -> int:
    """Return the shortest period that the last calls have twice or more, or 0.

    They must be most of the calls, so that a run of equal ones within a step is not taken for several steps.
    """
    half = len(calls) // 2

    for period in range(1, half + 1):
        if calls[-1] == calls[-1 - period]:
            last = calls[-max(2 * period, half + 1) :]
            if last[period:] == last[:-period]:
                return period

    return 0
