"""Exceptions that mean something to gorun. Any other fails the run, with its traceback."""


class UsageError(Exception):
    """A mistake of the user's, raised by `plan` or `prepare`. gorun prints the message and exits with 2."""


class WrongValues(Exception):
    """Raised by `verify`, to tell results how many values were wrong. `first` describes one of them."""

    def __init__(self, count: int, first: str) -> None:
        super().__init__(f"{first} ({count} wrong in all)")
        self.count = count


class Unimplemented(Exception):
    """The plugin cannot answer an optional call."""
