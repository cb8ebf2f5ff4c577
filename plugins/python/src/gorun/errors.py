"""Exceptions that mean something to gorun. Any other fails the run, with its traceback."""


class UsageError(Exception):
    """Raise it from `plan` or `prepare` to refuse a job. gorun prints the message and exits with 2."""


class WrongValues(Exception):
    """Raise it from `verify` to report how many values were wrong. `first` describes one of them."""

    def __init__(self, count: int, first: str) -> None:
        super().__init__(f"{first} ({count} wrong in all)")
        self.count = count


class Unimplemented(Exception):
    """The plugin does not support an optional call."""
