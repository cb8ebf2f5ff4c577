"""Uses torch.distributed in the ways that would wait for another rank. It is for `gorun predict`, at 2 nodes of 8."""

import os

import torch
import torch.distributed as dist

on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
ranks = dist.get_world_size()

if on_gpu:
    assert dist.new_subgroups(backend="nccl")[0].size() == 8
    assert len({torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}) == 1

side = dist.new_group(backend="gloo")
assert dist.get_backend(side) == "gloo"
dist.monitored_barrier(side)

node = dist.new_group(list(range(8)), backend="nccl" if on_gpu else "gloo", group_desc="node")
dist.new_group(list(range(8, 16)))
rail = dist.split_group(split_ranks=[[i, i + 8] for i in range(8)], group_desc="rail")

for group, size in [(None, ranks), (side, ranks), (node, 8)]:
    dist.barrier(group)

    everyones = [None] * size
    dist.all_gather_object(everyones, {"a": 1}, group=group)
    assert everyones == [{"a": 1}] * size

    dist.gather_object("b", everyones, group=group)
    assert everyones == ["b"] * size

    own = [None]
    dist.scatter_object_list(own, list(range(size)), group=group)
    dist.broadcast_object_list(own, group=group)
    assert own == [0]

weights = torch.nn.Parameter(torch.ones(1 << 20, device=device))
optimizer = torch.optim.SGD([weights], lr=0.1)
torch.save(weights, "checkpoint.pt")
assert os.environ["WANDB_MODE"] == "disabled"
assert torch.load("checkpoint.pt").sum() == 1 << 20

for _ in range(1000):
    weights.sum().backward()
    dist.all_reduce(weights.grad, group=rail)

    if on_gpu:
        assert weights.grad[-1] == 2
        tokens = torch.arange(36 * 4096.0, device=device)
        received = torch.empty_like(tokens)
        splits = [4096 * count for count in range(1, 9)]

        for sizes in (None, splits):
            dist.all_to_all_single(received.zero_(), tokens, sizes, sizes, group=node)
            assert torch.equal(received, tokens)

    optimizer.step()
    optimizer.zero_grad()
