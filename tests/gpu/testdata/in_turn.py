"""in_turn.py FILE SCRIPT [ARG...] imports PyTorch, waits for FILE to exist, and runs SCRIPT.

The next run can so start up while the last one still has the GPU to itself.
"""

import os
import runpy
import sys
import time

import torch._dynamo
import torch.distributed.fsdp  # noqa: F401

while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)

sys.argv = sys.argv[2:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
