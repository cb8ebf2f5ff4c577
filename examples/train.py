"""A small data-parallel training script, written for torchrun. It runs with or without GPUs."""

import argparse
import os
import time

import torch
import torch.distributed as dist
import torch.distributed.nn  # before the process group exists, or this module would keep it alive
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH = 256
BATCH = 64


def choose_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()

    # NCCL needs a GPU for each rank. Gloo lets ranks share one, or have none.
    has_own_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    dist.init_process_group("nccl" if has_own_gpu else "gloo")

    device = choose_device()
    layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
    model = DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)

    began = time.perf_counter()
    for _ in range(args.steps):
        inputs = torch.randn(BATCH, WIDTH, device=device)
        loss = nn.functional.mse_loss(model(inputs), inputs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    last_loss = loss.item()
    step_ms = 1000 * (time.perf_counter() - began) / args.steps
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks on {device.type}, loss {last_loss:.3f}, step: {step_ms:.1f} ms")

    # The model holds the group too. If gloo's threads outlive this call, they can abort Python as it exits.
    del model
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
