"""Acts on a module once the script has imported it, since importing it early would be slow and might change it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Call back with the module when it has been imported, or now if it has been already."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, callback))


class _Finder:
    """Leaves finding the module to the other finders, and wraps the loader that they choose."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name = name
        self._callback = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None

        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None and spec.loader is not None:
                loader: Any = _Loader(spec.loader, self._on_loaded)
                spec.loader = loader
                return spec

        return None

    def _on_loaded(self, module: Any) -> None:
        # The finder stays in the list, which another thread may be going through.
        self._name = ""
        self._callback(module)


class _Loader:
    def __init__(self, loader: Any, on_loaded: Callable[[Any], None]) -> None:
        self._loader = loader
        self._on_loaded = on_loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._loader
        module.__spec__.loader = self._loader

        self._loader.exec_module(module)
        self._on_loaded(module)
