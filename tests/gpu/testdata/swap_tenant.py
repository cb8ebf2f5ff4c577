"""A tenant for `bench swapping`. It knows nothing of gorun.

It prints a line once it has a CUDA context. Each line of its input then names a method of Tenant, with its arguments,
and is answered with a line of key=value figures.
"""

import os
import sys
import time
import zlib

import torch

GIB = 1 << 30
WIDTH = 8192
LAYER_BYTES = 2 * WIDTH * WIDTH
LINK_COPY_BYTES = 128 << 20


class Tenant:
    def __init__(self) -> None:
        self.model = torch.nn.Sequential()
        self.ballast: torch.Tensor | None = None

        # This loads every kernel, so that the context has its final size.
        self.load(LAYER_BYTES / GIB, 0)
        for kind in ("serve", "train", "launch"):
            self.run(kind, 0)
        self.unload()

    def load(self, gib: float, seed: float) -> str:
        """Makes a model with so many GiB of weights. Every one of them changes its answers."""
        torch.manual_seed(int(seed))
        for _ in range(round(gib * GIB / LAYER_BYTES)):
            layer = torch.nn.Linear(WIDTH, WIDTH, bias=False, device="cuda", dtype=torch.bfloat16)
            self.model.append(layer).append(torch.nn.LayerNorm(WIDTH, elementwise_affine=False))
        torch.cuda.synchronize()
        return ""

    def unload(self) -> str:
        self.model = torch.nn.Sequential()
        self.ballast = None
        torch._C._cuda_clearCublasWorkspaces()  # so that the next model has the card's free memory, and no more
        torch.cuda.empty_cache()
        return ""

    def leave_free(self, gib: float) -> str:
        """Holds plain allocations, so that the card has only so much free."""
        self.unload()
        self.ballast = torch.empty(torch.cuda.mem_get_info()[0] - int(gib * GIB), dtype=torch.uint8, device="cuda")
        return ""

    def request(self, number: float) -> str:
        """Answers with a checksum of every bit of the output."""
        began = time.monotonic()
        torch.manual_seed(int(number))
        with torch.no_grad():
            output = self.model(torch.randn(4, WIDTH, device="cuda", dtype=torch.bfloat16)).cpu()
        milliseconds = 1000 * (time.monotonic() - began)

        if not output.isfinite().all():
            raise ValueError("the answer is not finite, and so would hide a wrong weight")
        return f"ms={milliseconds} answer={zlib.crc32(output.view(torch.int16).numpy().tobytes())}"

    def train_step(self) -> None:
        loss = self.model(torch.randn(1024, WIDTH, device="cuda", dtype=torch.bfloat16))[:, 0].float().mean()
        loss.backward()
        with torch.no_grad():
            for weight in self.model.parameters():
                weight.sub_(weight.grad, alpha=1e-3)
        self.model.zero_grad()
        loss.item()

    def launch_step(self) -> None:
        """Tiny kernels, which are bound by the cost of a launch."""
        cell = torch.zeros(1, device="cuda")
        for _ in range(1000):
            cell += 1
        cell.item()

    def run(self, kind: str, seconds: float) -> str:
        """Repeats one kind of step for so long, and at least once."""
        step = {"serve": lambda: self.request(0), "train": self.train_step, "launch": self.launch_step}[kind]

        # CPUs differ by more than an interposer costs, and tiny kernels run at the CPU's pace.
        all_cpus = os.sched_getaffinity(0)
        if kind == "launch":
            os.sched_setaffinity(0, {max(all_cpus)})

        began = time.monotonic()
        steps = 0
        while steps == 0 or time.monotonic() < began + seconds:
            step()
            steps += 1
        rate = steps / (time.monotonic() - began)

        os.sched_setaffinity(0, all_cpus)
        return f"rate={rate}"

    def move_by_hand(self, gib: float) -> str:
        """Takes as long as a switch between two such models, if their program moves so much each way with .to()."""
        layers = self.model[: 2 * round(gib * GIB / LAYER_BYTES)]
        began = time.monotonic()
        layers.to("cpu")
        torch.cuda.empty_cache()
        layers.to("cuda")
        self.request(0)
        return f"ms={1000 * (time.monotonic() - began)}"

    def link(self) -> str:
        """Measures large pinned copies in both directions at once, in bytes a second each way."""
        copies = 32
        on_host = torch.empty(2, LINK_COPY_BYTES, dtype=torch.uint8, pin_memory=True)
        on_device = torch.empty_like(on_host, device="cuda")
        directions = [(torch.cuda.Stream(), on_host[0], on_device[0]), (torch.cuda.Stream(), on_device[1], on_host[1])]

        rates = []
        for _ in range(4):
            began = time.monotonic()
            for _ in range(copies):
                for stream, target, source in directions:
                    with torch.cuda.stream(stream):
                        target.copy_(source, non_blocking=True)
            torch.cuda.synchronize()
            rates.append(copies * LINK_COPY_BYTES / (time.monotonic() - began))
        return f"rate={max(rates)}"


def main() -> None:
    tenant = Tenant()
    print(flush=True)

    for line in sys.stdin:
        method, *words = line.split()
        arguments = [word if word.isalpha() else float(word) for word in words]
        print(getattr(tenant, method)(*arguments), flush=True)


if __name__ == "__main__":
    main()
