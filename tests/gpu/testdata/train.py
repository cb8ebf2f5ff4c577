"""Trains a small model in one of several ways, and prints its losses and memory as JSON on rank 0."""

import json
import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch  # noqa: E402

mode = sys.argv[1]
rank = int(os.environ.get("RANK", "0"))
torch.manual_seed(0)
torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 16)).cuda()
torch.manual_seed(1 + rank)
inputs, targets = torch.randn(8192, 512, device="cuda"), torch.randn(8192, 16, device="cuda")
optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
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


def as_graph():
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay():
        graph.replay()
        return loss.clone()

    return replay


run = as_graph() if mode == "graph" else step
losses = torch.stack([run() for _ in range(200)]).tolist()

free, total = torch.cuda.mem_get_info()
report = {"losses": losses[::10], "total": total, "used": total - free}
if "CUDA_DEVICE_MEMORY_LIMIT" in os.environ and mode != "ddp":
    import pynvml

    pynvml.nvmlInit()
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    report["driver_figures"] = [process.usedGpuMemory for process in processes]
    try:
        torch.empty(total, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        report["refused"] = True
if mode == "ddp":
    torch.distributed.destroy_process_group()
if rank == 0:
    print(json.dumps(report))
