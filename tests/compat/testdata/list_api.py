"""Prints the Python SDK's public API, one feature a line. A change that would break a plugin loses a line."""

import inspect
from collections.abc import Iterator

import gorun
import gorun.pytorch
import gorun.testing


def parameters(name: str, function: object) -> Iterator[str]:
    """Yield each parameter with its position, and the count of those that a call must give."""
    required = 0
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_variadic:
            required += 1

        is_positional = parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        place = position if is_positional else "keyword"
        yield f"{name} parameter {place} {parameter.name}"
    yield f"{name} requires {required}"


def class_features(name: str, cls: type) -> Iterator[str]:
    """Yield a class's public bases, and the attributes and methods that it has from the SDK."""
    for base in cls.__mro__:
        if base is not cls and (base.__name__ in gorun.__all__ or issubclass(base, BaseException)):
            yield f"{name} extends {base.__name__}"
        if not base.__module__.startswith("gorun"):
            continue

        for member in {*vars(base), *inspect.get_annotations(base)}:
            if member.startswith("_") and member != "__init__":
                continue
            yield f"{name}.{member}"

            value = inspect.getattr_static(cls, member, None)
            if inspect.isfunction(value) and value.__module__.startswith("gorun"):
                yield from parameters(f"{name}.{member}", value)


def features(name: str, value: object) -> Iterator[str]:
    yield name
    if inspect.isclass(value):
        yield from class_features(name, value)
    elif inspect.isfunction(value):
        yield from parameters(name, value)
    elif isinstance(value, str):
        yield f"{name} = {value!r}"


def main() -> None:
    public = {f"gorun.{name}": getattr(gorun, name) for name in gorun.__all__}
    for module in (gorun.pytorch, gorun.testing):
        for name, value in vars(module).items():
            is_its_own = getattr(value, "__module__", None) == module.__name__
            if is_its_own and not name.startswith("_"):
                public[f"{module.__name__}.{name}"] = value

    for name, value in public.items():
        print(*features(name, value), sep="\n")


main()
