"""Counts GPUs as scripts and PyTorch do. It is for `gorun predict`, at 2 nodes of 8, and feigns a GPU to count."""

import os
from unittest import mock

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
assert torch.cuda.device_count() == 0

with mock.patch.multiple(torch.cuda, _is_compiled=lambda: True, _cached_device_count=1, is_available=lambda: True):
    assert torch.cuda.device_count() == 8
    assert type(torch.cuda.device_count()) is int
    assert dist.get_world_size() // torch.cuda.device_count() == 2
    assert dist.new_subgroups()[0].size() == 8

    # PyTorch itself visits only the GPU that there is.
    with mock.patch.object(torch.cuda.random, "get_rng_state", lambda index: index):
        assert torch.cuda.get_rng_state_all() == [0]

    assert [torch.cuda.device(name).idx for name in (7, "cuda:3", -1)] == [0, 0, -1]

    with mock.patch.dict(os.environ, RANK="12"):
        assert 12 % torch.cuda.device_count() == 0
        assert 13 % torch.cuda.device_count() == 5

weights = torch.nn.Parameter(torch.ones(8))
optimizer = torch.optim.SGD([weights], lr=0.1)

for _ in range(1000):
    weights.sum().backward()
    optimizer.step()
