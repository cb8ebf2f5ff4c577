"""Shows the script as many GPUs as the predicted node has. Each of them is the one GPU that it runs on."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

# These divide the job into nodes by the number of GPUs. The rest of PyTorch uses that number to visit each GPU.
_GROUPING_MODULES = {
    "torch.distributed.device_mesh",
    "torch.distributed.distributed_c10d",
    "torch.distributed.fsdp._init_utils",
}


class _GPUCount(int):
    """Scripts choose their GPU as `rank % device_count()`. That must be 0, as LOCAL_RANK is, in any pipeline stage."""

    def __rmod__(self, rank: int) -> int:
        return 0 if rank == int(os.environ["RANK"]) else rank % int(self)


def patch_count(cuda: Any) -> None:
    real_count = cuda.device_count
    gpus_per_node = int(os.environ["LOCAL_WORLD_SIZE"])

    @functools.wraps(real_count)
    def device_count() -> int:
        real_gpus = int(real_count())
        if real_gpus == 0:
            return 0

        caller = _calling_module()
        if caller in _GROUPING_MODULES:
            return gpus_per_node
        if caller.partition(".")[0] == "torch":
            return real_gpus

        # Some serialisers refuse a subclass of int, so it is used only where it makes a difference.
        is_first_of_node = int(os.environ["RANK"]) % gpus_per_node == 0
        return gpus_per_node if is_first_of_node else _GPUCount(gpus_per_node)

    cuda.device_count = device_count


def _calling_module() -> str:
    """Return the module that asked for the count. torch.accelerator only passes the question on."""
    frame = sys._getframe(2)
    if frame.f_globals.get("__name__") == "torch.accelerator" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def patch_index(utils: Any) -> None:
    """Answer for any GPU, as in `torch.cuda.get_device_name(7)`, with the first."""
    real_index = utils._get_device_index

    @functools.wraps(real_index)
    def device_index(*args: Any, **kwargs: Any) -> int:
        return min(int(real_index(*args, **kwargs)), 0)  # -1 is the CPU

    utils._get_device_index = device_index
