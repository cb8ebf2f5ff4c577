"""Reads PyTorch's flight recorder, which has the last collectives that this process has called."""

from __future__ import annotations

import _thread
import contextlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Of each process group, gorun gets this many operations before the first unfinished one, and this many from it on.
_BEFORE = 16
_AFTER = 16

# NCCL has a recorder of its own. The other backends share the second.
_DUMP_FUNCTIONS = ("_dump_nccl_trace", "_dump_fr_trace")


def read() -> list[dict[str, Any]]:
    """Return this process's groups, as ProcessGroup in internal/job/stacks/snapshot.go."""
    try:
        return _read()
    except Exception:
        return []  # these interfaces are private to PyTorch, and the stacks stand without them


def _read() -> list[dict[str, Any]]:
    c10d = sys.modules["torch"]._C._distributed_c10d
    pickle = sys.modules["pickle"]  # torch has imported it

    with _without_lazy_imports(sys.modules["torch"]):
        dumps = [getattr(c10d, name)() for name in _DUMP_FUNCTIONS if hasattr(c10d, name)]

    entries = [entry for dump in dumps for entry in pickle.loads(dump).get("entries", [])]

    # A group in which this rank has called nothing is listed too, since its other members may be waiting.
    groups: dict[str, list[dict[str, Any]]] = {name: [] for name in _group_names()}
    for entry in entries:
        groups.setdefault(entry["process_group"][0], []).append(entry)

    # Once the recorder has dropped its oldest entries, it may merely have forgotten such a group.
    is_complete = all(entry["record_id"] == 0 for entry in entries[:1])
    return [_describe_group(name, calls) for name, calls in groups.items() if calls or is_complete]


@contextlib.contextmanager
def _without_lazy_imports(torch: Any) -> Iterator[None]:
    """A dump looks for torch._inductor, and so would import it, which takes seconds. Other threads still may."""
    import_lazily = torch.__getattr__
    this_thread = _thread.get_ident()

    def refuse_this_thread(name: str) -> Any:
        if _thread.get_ident() == this_thread:
            raise AttributeError(name)
        return import_lazily(name)

    torch.__getattr__ = refuse_this_thread
    try:
        yield
    finally:
        torch.__getattr__ = import_lazily


def _group_names() -> list[str]:
    return list(sys.modules["torch.distributed.distributed_c10d"]._world.pg_names.values())


def _describe_group(name: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
    # A group with two backends, as in "cpu:gloo,cuda:nccl", numbers each one's collectives apart. NCCL's come first.
    entries = [entry for entry in entries if _backend_of(entry) == _backend_of(entries[0])]

    unfinished = (index for index, entry in enumerate(entries) if not _is_finished(entry))
    middle = next(unfinished, len(entries))

    return {
        "name": name,
        "description": entries[0]["process_group"][1] if entries else "",
        "operations": [_describe(entry) for entry in entries[max(0, middle - _BEFORE) : middle + _AFTER]],
        "called": max((entry["collective_seq_id"] for entry in entries), default=0),
    }


def _backend_of(entry: dict[str, Any]) -> str:
    return str(entry["profiling_name"].partition(":")[0])


def _is_finished(entry: dict[str, Any]) -> bool:
    return bool(entry["retired"] or entry["state"] == "completed")


def _describe(entry: dict[str, Any]) -> dict[str, Any]:
    name = entry["profiling_name"].partition(":")[2]
    inputs = [f"{dtype}{sizes}" for dtype, sizes in zip(entry["input_dtypes"], entry["input_sizes"])]  # noqa: B905

    return {
        "sequence": 0 if entry["is_p2p"] else entry["collective_seq_id"],
        "name": "barrier" if name == "all_reduce_barrier" else name,
        "input": ", ".join(inputs[:2]),
        "finished": _is_finished(entry),
        "called_ns": entry["time_created_ns"],
        "caller": _caller_of(entry),
    }


def _caller_of(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the innermost frame that is neither PyTorch's nor the standard library's."""
    for frame in entry.get("frames", []):
        file = frame["filename"]
        is_standard = "/lib/python3" in file and "-packages/" not in file

        if not is_standard and "-packages/torch/" not in file and file.endswith(".py"):
            return {"function": frame["name"], "file": file, "line": frame["line"]}

    return {}
