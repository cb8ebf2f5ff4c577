"""A PyTorch tenant that holds memory and does even steps of work. It knows nothing of gorun.

    steady.py GIB

It prints "ready", and answers each line of its input with the steps that it has done. "busy 1" and "busy 0" start and
stop the work. The work is bound by memory, so that the GPU's clock does not change its rate.
"""

import os
import sys
import threading

import torch

KERNELS_A_STEP = 8

steps = 0
busy = threading.Event()


def answer_input() -> None:
    for line in sys.stdin:
        if line.strip() == "busy 1":
            busy.set()
        if line.strip() == "busy 0":
            busy.clear()
        print(steps, flush=True)
    os._exit(0)


def main() -> None:
    global steps

    memory = torch.zeros(int(sys.argv[1]) << 28, device="cuda")
    part = memory[: 1 << 28]
    part.add_(1).sum().item()

    print("ready", flush=True)
    threading.Thread(target=answer_input, daemon=True).start()

    while busy.wait():
        for _ in range(KERNELS_A_STEP):
            part.add_(1)
        torch.cuda.synchronize()
        steps += 1


if __name__ == "__main__":
    main()
