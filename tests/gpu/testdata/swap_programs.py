"""Programs that must give the same results while a neighbour keeps taking the whole GPU from them.

    swap_programs.py MODE [FILE]     a mode of train.py, or conv, compile or shared; rank 0 prints a line of results
    swap_programs.py neighbour FILE  takes all the memory that it sees as free, again and again, until its input ends

Given a file, each process sets itself up, creates FILE.ready.PID, waits for FILE to exist, and then works slowly.
"""

import os
import pathlib
import select
import sys
import time
from collections.abc import Callable
from typing import Any

import train  # before torch, which it configures

# isort: split
import torch

STEPS = 60
PAUSE_SECONDS = 0.01
MARGIN_BYTES = 192 << 20

# The jobs come back one at a time, so the neighbour's pauses grow until all of them get work done in one.
FIRST_PAUSE_SECONDS = 0.2
PAUSE_GROWTH = 1.5

Step = Callable[[], torch.Tensor]


def wait_for_start(path: str) -> None:
    pathlib.Path(f"{path}.ready.{os.getpid()}").touch()
    while not os.path.exists(path):
        time.sleep(0.01)


def neighbour(start_file: str) -> None:
    torch.cuda.mem_get_info()
    wait_for_start(start_file)

    pause = 0.05
    while not select.select([sys.stdin], [], [], pause)[0]:
        pause = max(pause * PAUSE_GROWTH, FIRST_PAUSE_SECONDS)
        size = max(torch.cuda.mem_get_info()[0] - MARGIN_BYTES, 0)
        began = time.monotonic()
        try:
            torch.empty(size, dtype=torch.uint8, device="cuda")
            outcome = "took"
        except torch.OutOfMemoryError:
            outcome = "was refused"  # another tenant has just grown
        torch.cuda.empty_cache()
        print(f"{outcome} {size >> 20} MiB in {time.monotonic() - began:.2f} s", file=sys.stderr)


def convolution_step() -> Step:
    """cuDNN, with batches from forked workers."""
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3)).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    images = torch.utils.data.TensorDataset(torch.randn(64, 3, 64, 64))
    loader = torch.utils.data.DataLoader(images, 8, num_workers=1, pin_memory=True, multiprocessing_context="fork")
    batches = (batch for _ in range(STEPS) for (batch,) in loader for _ in range(4))

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = (model(next(batches).cuda(non_blocking=True)) - 1).square().mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def compiled_step() -> Step:
    """A Triton kernel from torch.compile, on a state that carries any error forward."""
    torch.manual_seed(0)
    state = torch.randn(50_000_000, device="cuda")
    advance = torch.compile(lambda x: (x * 1.001).sin() + x)

    def step() -> torch.Tensor:
        state.copy_(advance(state).frac())
        return state.view(torch.int32).sum()

    return step


def add_on_request(tensor: torch.Tensor, pipe: Any) -> None:
    own = torch.arange(tensor.numel(), device="cuda")
    while True:
        pipe.recv()
        tensor += own
        torch.cuda.synchronize()
        pipe.send(None)


def shared_step() -> Step:
    """A tensor that another process changes, through torch.multiprocessing."""
    context = torch.multiprocessing.get_context("spawn")
    tensor = torch.zeros(20_000_000, dtype=torch.int64, device="cuda")
    own = torch.ones_like(tensor)
    pipe, far_end = context.Pipe()
    context.Process(target=add_on_request, args=(tensor, far_end), daemon=True).start()
    far_end.close()

    def step() -> torch.Tensor:
        pipe.send(None)
        pipe.recv()
        return (tensor + own).sum()

    return step


def make_step(mode: str, rank: int) -> Step:
    if mode == "conv":
        return convolution_step()
    if mode == "compile":
        return compiled_step()
    if mode == "shared":
        return shared_step()

    step: Step = train.make_step(mode, rank)
    return train.as_graph(step) if mode == "graph" else step


def main() -> None:
    mode = sys.argv[1]
    start_file = sys.argv[2] if len(sys.argv) > 2 else None
    if mode == "neighbour":
        neighbour(sys.argv[2])
        return

    rank = int(os.environ.get("RANK", "0"))
    step = make_step(mode, rank)
    results = [step().item()]
    if start_file:
        wait_for_start(start_file)

    for _ in range(STEPS):
        results.append(step().item())
        time.sleep(PAUSE_SECONDS if start_file else 0)

    if mode == "ddp":
        torch.distributed.destroy_process_group()
    if rank == 0:
        print("results", results[::20])


if __name__ == "__main__":
    main()
