"""Trains a small model in one of several ways, and prints its losses and memory as JSON on rank 0.

usage: train.py graph|compile|ddp|ANYTHING-ELSE
"""

import json
import os
import sys

# cuBLAS is deterministic only with this, which must be set before torch loads it.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch  # noqa: E402

STEPS = 200
WARM_UP_STEPS = 3


def make_step(mode, rank):
    """Return a function that trains for one step, and returns the loss. Ranks share weights, and differ in data."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 16)).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)

    torch.manual_seed(1 + rank)
    inputs = torch.randn(8192, 512, device="cuda")
    targets = torch.randn(8192, 16, device="cuda")

    if mode == "ddp":
        torch.distributed.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(model)
    if mode == "compile":
        model = torch.compile(model)

    def step():
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def as_graph(step):
    """Capture the step as a CUDA graph, and return a function that replays it."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay():
        graph.replay()
        return loss.clone()

    return replay


def driver_figures():
    """Return the bytes that NVML says each process on the GPU uses."""
    import pynvml

    pynvml.nvmlInit()
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return [process.usedGpuMemory for process in processes]


def is_refused(size):
    try:
        torch.empty(size, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        return True
    return False


def main():
    mode = sys.argv[1]
    rank = int(os.environ.get("RANK", "0"))
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())

    step = make_step(mode, rank)
    run = as_graph(step) if mode == "graph" else step
    losses = torch.stack([run() for _ in range(STEPS)]).tolist()

    free, total = torch.cuda.mem_get_info()
    report = {"losses": losses[::10], "total": total, "used": total - free}
    if mode == "ddp":
        torch.distributed.destroy_process_group()
    elif "CUDA_DEVICE_MEMORY_LIMIT" in os.environ:
        report["driver_figures"] = driver_figures()
        report["refused"] = is_refused(total)

    if rank == 0:
        print(json.dumps(report))


if __name__ == "__main__":
    main()
