"""Calls step() six times an iteration, in each of the ways that frameworks do. It is for `gorun predict`."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")


def weights():
    return [torch.nn.Parameter(torch.ones(1))]


critic = torch.optim.SGD(weights())
sharded = torch.optim.SGD([{"params": weights()}, {"params": weights()}])
unused = torch.optim.Adagrad(weights())

groups = sharded.param_groups
sharded.step()  # some frameworks make an optimizer's state this way

for iteration in range(100):
    with open("iterations", "a") as log:
        log.write(str(iteration))

    for _ in range(3):
        critic.step()

    # As DeepSpeed's ZeRO does.
    for group in groups:
        sharded.param_groups = [group]
        sharded.step()

    critic.step()
