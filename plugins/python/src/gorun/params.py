"""Typed parameters: class attributes that become flags and help, and that read as plain values."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from . import plugin_pb2 as pb

T = TypeVar("T")


def as_text(value: object) -> str:
    """Write a value as the protocol carries it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Param(Generic[T]):
    """gorun checks users' values against the declaration before the plugin sees them."""

    def __init__(self, kind: pb.ParamType, default: object, help: str, on_cpu: object, **limits: Any) -> None:
        cpu_default = None if on_cpu is None else as_text(on_cpu)
        self.message = pb.Param(type=kind, help=help, default_value=as_text(default), cpu_default=cpu_default, **limits)

    def __set_name__(self, owner: type, name: str) -> None:
        self.message.name = name.replace("_", "-")

    def __get__(self, instance: object, owner: type | None = None) -> T:
        # A job's values are instance attributes, which come first, so a step reads them at no cost.
        raise AttributeError(f"parameter {self.message.name} has no value until gorun gives the plugin a job")

    def read(self, values: Mapping[str, str]) -> T:
        raise NotImplementedError


class Int(Param[int]):
    """A whole number from `min` to `max`. `on_cpu` is another default for runs without a GPU."""

    _kind = pb.PARAM_TYPE_INT

    def __init__(
        self, default: int, help: str, *, min: int | None = None, max: int | None = None, on_cpu: int | None = None
    ) -> None:
        super().__init__(self._kind, default, help, on_cpu, min=min, max=max)

    def read(self, values: Mapping[str, str]) -> int:
        return int(values[self.message.name])


class Size(Int):
    """A number of bytes, which users may write as 64m."""

    _kind = pb.PARAM_TYPE_SIZE


class Float(Param[float]):
    """A finite number."""

    def __init__(
        self,
        default: float,
        help: str,
        *,
        min: float | None = None,
        max: float | None = None,
        on_cpu: float | None = None,
    ) -> None:
        super().__init__(pb.PARAM_TYPE_FLOAT, default, help, on_cpu, min=min, max=max)

    def read(self, values: Mapping[str, str]) -> float:
        return float(values[self.message.name])


class Bool(Param[bool]):
    """A switch."""

    def __init__(self, default: bool, help: str, *, on_cpu: bool | None = None) -> None:
        super().__init__(pb.PARAM_TYPE_BOOL, default, help, on_cpu)

    def read(self, values: Mapping[str, str]) -> bool:
        return values[self.message.name] == "true"


class String(Param[str]):
    """Text, which `choices` may limit."""

    def __init__(self, default: str, help: str, *, choices: Sequence[str] = (), on_cpu: str | None = None) -> None:
        super().__init__(pb.PARAM_TYPE_STRING, default, help, on_cpu, choices=choices)

    def read(self, values: Mapping[str, str]) -> str:
        return values[self.message.name]


class Family(Param[dict[str, str]]):
    """Any number of texts: `env = Family(...)` takes env.KEY=VALUE, and reads as a dictionary."""

    def __init__(self, help: str) -> None:
        super().__init__(pb.PARAM_TYPE_STRING, "", help, None)

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name + ".")

    def read(self, values: Mapping[str, str]) -> dict[str, str]:
        prefix = self.message.name
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


class Plugin:
    """What workloads and interposers share. The first line of the docstring is the summary in `gorun list`."""

    name: ClassVar[str] = ""
    """By default the class's, so that TrainStep is train-step."""

    def __init_subclass__(cls) -> None:
        for name, value in vars(cls).items():
            hidden = inspect.getattr_static(cls.__mro__[1], name, value)
            if isinstance(value, Param) and not isinstance(hidden, Param):
                raise TypeError(f"parameter {name} of {cls.__name__} hides an attribute of its base class; rename it")


def _params_of(plugin: type[Plugin]) -> dict[str, Param[object]]:
    attributes = {name: value for base in reversed(plugin.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in attributes.items() if isinstance(value, Param)}


def describe(plugin: type[Plugin]) -> pb.Description:
    return pb.Description(
        name=plugin.name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", plugin.__name__).lower(),
        summary=(plugin.__doc__ or "").strip().partition("\n")[0],
        params=[param.message for param in _params_of(plugin).values()],
    )


def assign(plugin: Plugin, values: Mapping[str, str]) -> None:
    """Give the instance a job's values."""
    for name, param in _params_of(type(plugin)).items():
        setattr(plugin, name, param.read(values))
