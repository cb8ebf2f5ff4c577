"""A training loop in which rank 2 goes wrong in the way that the first argument names.

The tests find the lines that a report must name by their comments.
"""

import ctypes
import os
import pathlib
import signal
import sys
import time

import torch
import torch.distributed as dist

STEPS = 4
FAULTY_STEP = 2

fault = sys.argv[1]
backend = sys.argv[2] if len(sys.argv) > 2 else "gloo"
device = "cuda" if backend == "nccl" else "cpu"
rank = int(os.environ["RANK"])


def goes_wrong(name, step):
    return fault == name and rank == 2 and step == FAULTY_STEP


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if goes_wrong("loader", index):
            time.sleep(3600)  # stuck read
        return torch.ones(4)


def train():
    metrics = dist.new_group()
    loader = torch.utils.data.DataLoader(Samples(), num_workers=int(fault == "loader"))
    loss = torch.ones(1, device=device)

    for step, batch in enumerate(loader):  # next batch
        gradient = batch.to(device)

        if goes_wrong("deadlock", step):
            ctypes.PyDLL(os.environ["DEADLOCK_LIBRARY"]).take_lock_twice()  # call into C
        if goes_wrong("stop", step):
            os.kill(os.getpid(), signal.SIGSTOP)  # stop
        if goes_wrong("order", step):
            dist.all_reduce(loss, group=metrics)  # early metric
            loss.item()

        if not goes_wrong("skip", step):
            dist.all_reduce(gradient)  # gradients
        gradient.sum().item()

        if fault == "order":
            dist.all_reduce(loss, group=metrics)

        print("step", step)
        pathlib.Path(os.environ["STARTED_DIR"], str(rank)).touch()

    dist.barrier()  # final barrier


dist.init_process_group(backend)
train()
