"""The type of the gRPC call that a service is answering."""

from typing import Protocol


class Call(Protocol):
    """The part of gRPC's servicer context that services use."""

    def is_active(self) -> bool:
        """Return False once gorun has cancelled the call."""

    def time_remaining(self) -> float:
        """Return the seconds left until the call's deadline."""
