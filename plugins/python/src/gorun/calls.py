"""What a service knows of the call that it is answering."""

from typing import Protocol


class Call(Protocol):
    """The part of gRPC's servicer context that services use."""

    def is_active(self) -> bool: ...

    def time_remaining(self) -> float: ...
