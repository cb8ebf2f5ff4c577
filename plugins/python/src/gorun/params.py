"""Typed parameters: class attributes that become flags and help, and that read as plain values."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from . import plugin_pb2 as pb

T = TypeVar("T")


def as_text(value: object) -> str:
    """Write a value as the protocol carries it."""
    if isinstance(value, bool):
        return "true" if value else "false"

    return str(value)


def flag_name(attribute: str) -> str:
    """Return the name that users know a parameter by: batch-size for batch_size."""
    return attribute.replace("_", "-")


class Param(Generic[T]):
    """The declaration of a parameter. gorun checks users' values against it before the plugin sees them."""

    def __init__(self, kind: pb.ParamType, default: object, help: str, on_cpu: object, **limits: Any) -> None:
        cpu_default = None if on_cpu is None else as_text(on_cpu)
        self.message = pb.Param(
            type=kind,
            help=help,
            default_value=as_text(default),
            cpu_default=cpu_default,
            **limits,
        )

    def __set_name__(self, owner: type, name: str) -> None:
        self.message.name = flag_name(name)

    def __get__(self, instance: object, owner: type | None = None) -> T:
        # `assign` stores a job's values as instance attributes, which hide this descriptor. So a step reads them at
        # no cost, and this runs only before there is a job.
        raise AttributeError(f"parameter {self.message.name} has no value until gorun gives the plugin a job")

    def read(self, values: Mapping[str, str]) -> T:
        """Return this parameter's value, from the text of all of a job's."""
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
    """A finite number from `min` to `max`."""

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
    """Any number of named strings: `env = Family(...)` takes env.KEY=VALUE, and reads as a dictionary."""

    def __init__(self, help: str) -> None:
        super().__init__(pb.PARAM_TYPE_STRING, "", help, None)

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name + ".")

    def read(self, values: Mapping[str, str]) -> dict[str, str]:
        prefix = self.message.name
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


class Plugin:
    """The base of Workload and Interposer. The first line of a subclass's docstring is its summary in `gorun list`."""

    name: ClassVar[str] = ""
    """By default, it comes from the name of the class: train-step for TrainStep."""

    def __init_subclass__(cls) -> None:
        """Refuse a parameter that would hide a method, such as one named `step`."""
        base = cls.__mro__[1]

        for name, value in vars(cls).items():
            inherited = inspect.getattr_static(base, name, value)
            if isinstance(value, Param) and not isinstance(inherited, Param):
                raise TypeError(f"parameter {name} of {cls.__name__} hides an attribute of its base class; rename it")


def describe(plugin: type[Plugin]) -> pb.Description:
    """Return the part of a description that workloads and interposers share."""
    docstring = (plugin.__doc__ or "").strip()
    first_line, _, _ = docstring.partition("\n")

    return pb.Description(
        name=plugin.name or _kebab_case(plugin.__name__),
        summary=first_line,
        params=[param.message for param in _declared_params(plugin).values()],
    )


def assign(plugin: Plugin, values: Mapping[str, str]) -> None:
    """Set the instance's attributes to a job's values."""
    for name, param in _declared_params(type(plugin)).items():
        setattr(plugin, name, param.read(values))


def _declared_params(plugin: type[Plugin]) -> dict[str, Param[object]]:
    """Return a class's parameters, inherited ones included, by attribute name."""
    attributes: dict[str, object] = {}
    for base in reversed(plugin.__mro__):
        attributes.update(vars(base))

    return {name: value for name, value in attributes.items() if isinstance(value, Param)}


def _kebab_case(class_name: str) -> str:
    word_boundary = r"(?<=[a-z0-9])(?=[A-Z])"
    return re.sub(word_boundary, "-", class_name).lower()
