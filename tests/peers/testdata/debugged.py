"""Stops rank 1 in a debugger: Python's own, or with the argument `torch`, torch.distributed's."""

import os
import sys

answer = 6

if sys.argv[1:] == ["torch"]:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    dist.breakpoint(rank=1)
elif os.environ["RANK"] == "1":
    breakpoint()

print("rank", os.environ["RANK"], "went on")
