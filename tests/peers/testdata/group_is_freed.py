"""group_is_freed.py SCRIPT [ARG...] runs SCRIPT, and says whether its destroy_process_group frees the group."""

import os
import runpy
import sys
import weakref

import torch.distributed as dist

destroy = dist.destroy_process_group


def destroy_and_report():
    group = weakref.ref(dist.group.WORLD)
    destroy()
    print("the group is", "alive" if group() else "freed")


dist.destroy_process_group = destroy_and_report
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
