"""An ordinary DDP script. Its last rank fails in each attempt before the one that its argument names."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.nn  # with `del model`, lets gloo's threads end: see examples/train.py
from torch.distributed.elastic.multiprocessing.errors import record


@record
def main():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))

    is_last_rank = dist.get_rank() == dist.get_world_size() - 1
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    if is_last_rank and attempt < int(sys.argv[1]):
        raise ValueError("planted")

    model(torch.tensor([[2.0 * dist.get_rank()]])).sum().backward()
    if dist.get_rank() == 0:
        print(f"gradient={model.module.weight.grad.item()}")

    del model
    dist.destroy_process_group()


main()
