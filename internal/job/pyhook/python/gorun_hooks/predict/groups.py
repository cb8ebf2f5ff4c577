"""Makes process groups without peers, and tells gorun which ranks each has."""

from __future__ import annotations

import itertools
import os
from typing import Any

from . import link

# The backend that takes gloo's place. Its collectives return at once, with this rank's data.
MIRROR = "gorun_mirror"

_tags = itertools.count()


def patch_store(rendezvous: Any) -> None:
    """Rank 0's TCPStore would wait for every rank to connect, and another rank's for rank 0."""
    from torch.distributed import HashStore

    rendezvous._create_c10d_store = lambda *args, **kwargs: HashStore()


def patch_groups(c10d: Any) -> None:
    link.replace(c10d, "_new_process_group_helper", lambda original, given: _new_group(c10d, original, given))
    link.replace(c10d, "split_group", lambda original, given: _split_group(c10d, given))

    for barrier in ("_store_based_barrier", "monitored_barrier"):
        link.replace(c10d, barrier, lambda original, given: None)


def _new_group(c10d: Any, original: Any, given: dict[str, Any]) -> Any:
    ranks = list(given["global_ranks_in_group"])
    if ranks and c10d.get_rank() not in ranks:
        return original(**given)

    asked = given["backend"]
    by_device = c10d.BackendConfig(asked).get_device_backend_map()
    backends = set(map(str, by_device.values()))

    for unknown in backends - {"nccl", "gloo", "fake"}:
        link.refuse(f"it uses the {unknown} backend, and gorun stands in only for nccl and gloo")

    if "nccl" in backends and c10d.is_nccl_available():
        _prepare_nccl(c10d, given, ranks)

    if "gloo" not in backends:
        return original(**given)

    link.tell("gloo")
    given["backend"] = _without_gloo(c10d, by_device)
    group, store = original(**given)

    # Scripts ask which backend a group has.
    c10d._world.pg_map[group] = (asked, store)
    return group, store


def _prepare_nccl(c10d: Any, given: dict[str, Any], ranks: list[int]) -> None:
    tag = f"gorun-{next(_tags)}"
    link.tell("group", tag, ",".join(map(str, ranks)) or "all", _name(given))

    # PyTorch hands the configuration to every communicator that it makes for the group, however late.
    # The options are new, since the script may give the same ones to several groups.
    options = c10d.ProcessGroupNCCL.Options()
    options.is_high_priority_stream = getattr(given["backend_options"], "is_high_priority_stream", False)
    options._timeout = given["timeout"]
    options.config.net_name = tag
    given["backend_options"] = options

    _supply_unique_ids(c10d, given)


def _name(given: dict[str, Any]) -> str:
    description = given.get("group_desc") or "undefined"
    if description == "default_pg":
        return "world"
    if description == "undefined":
        return f"group {given['group_name'][:8]}"
    return description[len("mesh_") :] if description.startswith("mesh_") else description


def _supply_unique_ids(c10d: Any, given: dict[str, Any]) -> None:
    """Store what a lower rank would: an ID for each of the group's communicators, and for each pair's."""
    unique_id = bytes(128)
    rank = given["group_rank"]
    store = c10d.PrefixStore("cuda/", c10d.PrefixStore(f"{given['group_name']}/", given["store"]))

    if rank > 0:
        for key in [*map(str, range(8)), *(f"{peer}:{rank}" for peer in range(rank))]:
            store.set(key, unique_id)


def _without_gloo(c10d: Any, by_device: dict[str, Any]) -> Any:
    if MIRROR not in c10d.Backend.backend_list:
        c10d.Backend.register_backend(MIRROR, _new_mirror, devices=["cpu", "cuda"])

    if all(backend == "gloo" for backend in by_device.values()):
        return c10d.Backend(MIRROR)

    pairs = (f"{device}:{MIRROR if backend == 'gloo' else backend}" for device, backend in by_device.items())
    return c10d.Backend(",".join(pairs))


def _new_mirror(store: Any, rank: int, size: int, timeout: Any) -> Any:
    from torch._C._distributed_c10d import FakeProcessGroup

    # Before PyTorch 2.9 the class itself made them.
    return getattr(FakeProcessGroup, "_create_internal", FakeProcessGroup)(rank, size)


def _split_group(c10d: Any, given: dict[str, Any]) -> Any:
    """Make the group as new_group does, since a split does not pass through _new_group."""
    parent = given["parent_pg"] or c10d._get_default_group()

    for members in given["split_ranks"]:
        if parent.rank() in members:
            ranks = [c10d.get_global_rank(parent, member) for member in members]
            settings = {name: given[name] for name in ("timeout", "pg_options", "group_desc")}
            return c10d.new_group(ranks, **settings)

    return None


def patch_ddp(module: Any) -> None:
    """DDP takes its gradients from a collective's future, which the mirror backend leaves empty."""
    import torch

    def keep_gradients(state, bucket):  # type: ignore[no-untyped-def]  # DDP rejects annotations that are strings
        future: Any = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    def create(original: Any, given: dict[str, Any]) -> None:
        original(**given)

        ddp = given["self"]
        if torch.distributed.get_backend(ddp.process_group) != "gloo" and ddp.device_type != "cpu":
            return
        if "GORUN_PREDICT_ON_CPU" not in os.environ:
            link.refuse("its DDP runs over gloo, which gorun has no model of; use the nccl backend")
        ddp.register_comm_hook(None, keep_gradients)

    link.replace(module.DistributedDataParallel, "__init__", create)


def refuse_symmetric_memory(module: Any) -> None:
    reason = "it uses PyTorch's symmetric memory, which bypasses NCCL; turn off asynchronous tensor parallelism"
    for name in ("rendezvous", "get_symm_mem_workspace"):
        link.replace(module, name, lambda original, given: link.refuse(reason))


def refuse_deep_ep(module: Any) -> None:
    reason = "it uses DeepEP, which bypasses NCCL; dispatch tokens with all-to-all"
    link.replace(getattr(module, "Buffer", None), "__init__", lambda original, given: link.refuse(reason))
