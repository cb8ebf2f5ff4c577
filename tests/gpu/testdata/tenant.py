"""A served model, a trainer or a launch-bound loop, for `bench priorities` and `lone`. It knows nothing of gorun.

    tenant.py resnet|llm|trainer|loop

It prints a line when it is ready. Each line of its input is then `run SECONDS`, `once` or `profile`, and is
answered with a line of key=value figures.
"""

import os
import random
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import models
import torch
import torch.nn.functional as F

Step = Callable[[], None]

TOKENS_A_REQUEST = 4
MEAN_GAP_SECONDS = {"resnet": 0.008, "llm": 0.015}
RANDOM = random.Random(1)


def resnet_request() -> Step:
    """One image through ResNet-50, as a CUDA graph."""
    from torchvision.models import resnet50

    model = resnet50().cuda().half().eval().requires_grad_(False)
    image = torch.randn(1, 3, 224, 224, device="cuda", dtype=torch.half)
    model(image)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        label = model(image).argmax()

    def request() -> None:
        graph.replay()
        label.item()

    request.model = model, image  # type: ignore[attr-defined]  # the graph uses their memory
    return request


def llm_request() -> Step:
    """A few tokens from an eager Llama, which is bound by Python and the cost of launches."""
    model = models.llama().requires_grad_(False)
    prompt = torch.randint(models.VOCABULARY, (1, 32), device="cuda")

    def request() -> None:
        for _ in range(TOKENS_A_REQUEST):
            model(prompt)[0, -1].argmax().item()

    return request


def training_step() -> Step:
    """A batch of 4 x 2048 tokens through a Llama, with fused AdamW."""
    model = models.llama()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(models.VOCABULARY, (4, 2048), device="cuda")

    def step() -> None:
        loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def launch_bound_step() -> Step:
    """One stage of the example's balanced assignment, with 256 centroids."""
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/pytorch/balanced_loop.py"))
    points = torch.randn(256, 50, device="cuda")
    codebooks = torch.randn(1, 256, 50, device="cuda")

    def step() -> None:
        example["quantise"](points, codebooks).sum().item()

    return step


def serve(request: Step, mean_gap: float, seconds: float) -> str:
    latencies = []

    began = time.monotonic()
    while time.monotonic() < began + seconds:
        time.sleep(RANDOM.expovariate(1 / mean_gap))
        latencies.append(time_once(request))

    return " ".join([f"seconds={time.monotonic() - began}", *latencies])


def train(step: Step, seconds: float) -> str:
    """Leaves out the last step, which runs on after its neighbours have stopped."""
    began = time.monotonic()
    ends = []

    while time.monotonic() < began + seconds:
        step()
        ends.append(time.monotonic())

    counted = ends[:-1] or ends
    return f"rate={len(counted) / (counted[-1] - began)}"


def time_once(step: Step) -> str:
    began = time.monotonic()
    step()
    return f"ms={1000 * (time.monotonic() - began)}"


def median_remainder(kernels: list[float]) -> float:
    """Returns how long the running kernel has left, by the median over the moments at which one runs."""
    running = RANDOM.choices(kernels, weights=kernels, k=100_000)
    return statistics.median(RANDOM.uniform(0, length) for length in running)


def profile(step: Step) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()

    kernels_ms = [event.device_time / 1000 for event in profiler.events() if event.device_type.name == "CUDA"]
    return f"longest_kernel_ms={max(kernels_ms)} median_remainder_ms={median_remainder(kernels_ms)}"


def main() -> None:
    role = sys.argv[1]
    steps = {"resnet": resnet_request, "llm": llm_request, "trainer": training_step, "loop": launch_bound_step}
    step = steps[role]()
    for _ in range(4):
        step()

    # CPUs differ by more than an interposer costs. Threads that have started, an interposer's too, stay free to move.
    if role == "loop":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print(f"total_memory={torch.cuda.mem_get_info()[1]}", flush=True)

    for line in sys.stdin:
        request, _, seconds = line.strip().partition(" ")
        if request == "profile":
            figures = profile(step)
        elif request == "once":
            figures = time_once(step)
        elif role in MEAN_GAP_SECONDS:
            figures = serve(step, MEAN_GAP_SECONDS[role], float(seconds))
        else:
            figures = train(step, float(seconds))
        print(figures, flush=True)


if __name__ == "__main__":
    main()
