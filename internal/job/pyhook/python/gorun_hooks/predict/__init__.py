"""Lets a PyTorch script run as one rank of a job that does not exist, and shows `gorun predict` its steps.

Collectives on the GPU need nothing from here: they reach the stand-in NCCL. This package replaces what else would
wait for another rank, and says what NCCL cannot: which ranks a group has, and where a step ends.
"""

from __future__ import annotations

from ..imports import when_imported
from . import devices, groups, objects, pipeline, steps


def install() -> None:
    when_imported("torch.cuda", devices.patch_count)
    when_imported("torch.cuda._utils", devices.patch_index)
    when_imported("torch.distributed.rendezvous", groups.patch_store)
    when_imported("torch.distributed.distributed_c10d", groups.patch_groups)
    when_imported("torch.distributed.distributed_c10d", objects.patch)
    when_imported("torch.nn.parallel.distributed", groups.patch_ddp)
    when_imported("torch.distributed._symmetric_memory", groups.refuse_symmetric_memory)
    when_imported("deep_ep", groups.refuse_deep_ep)
    when_imported("torch.distributed.pipelining.stage", pipeline.patch)
    when_imported("torch.optim.optimizer", steps.patch)
    steps.watch_for_out_of_memory()
