"""A script that knows nothing of tracing. Its first argument says what it does, and its second names the backend."""

import os
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed.nn  # with `del model`, lets gloo's threads end: see examples/train.py

mode = sys.argv[1]
backend = sys.argv[2] if len(sys.argv) > 2 else "gloo"
device = "cuda" if backend == "nccl" else "cpu"

if mode == "serve":  # no optimizer, and no end until it has been traced
    while not os.path.exists(os.environ["TRACE_FILE"]):
        torch.ones(8, 8, device=device).mm(torch.ones(8, 8, device=device))
        time.sleep(0.01)
    sys.exit()

dist.init_process_group(backend)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 16).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2)

for step in range(12):
    if dist.get_rank() == 1:
        time.sleep(0.1)

    model(torch.ones(4, 16, device=device)).sum().backward()

    if mode != "evaluate":
        optimizer.step()
        schedule.step()

    if mode == "profile" and step == 3:
        with torch.profiler.profile() as own:
            torch.ones(1).neg()
        print("own events:", *[event.name for event in own.events()])

del model
dist.destroy_process_group()
