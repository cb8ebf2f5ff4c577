"""Steps each of many optimizers once, so that no call ever comes again. It is for `gorun predict`."""

import torch

optimizers = [torch.optim.SGD([torch.nn.Parameter(torch.ones(1))]) for _ in range(5000)]

for optimizer in optimizers:
    optimizer.step()

print("the script went on")
