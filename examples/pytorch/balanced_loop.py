"""Balanced assignment as a plain PyTorch loop: the launch-bound code that HAMi's users reported.

It prints the median step as "ms_per_step=N", for `gorun sweep --metric 'ms_per_step=(\\S+)'`.
"""

import argparse
import os
import statistics
import time

import torch


def assign(distances: torch.Tensor) -> torch.Tensor:
    """Give each centroid in turn its quota of the nearest free points, and the rest their nearest."""
    batch, centroids = distances.shape
    quota = max(1, batch // centroids)
    labels = distances.argmin(dim=1)
    taken = torch.zeros(batch, dtype=torch.bool, device=distances.device)

    for centroid in range(min(centroids, batch // quota)):
        column = distances[:, centroid].clone()
        column[taken] = float("inf")
        nearest = column.topk(quota, largest=False).indices
        labels[nearest] = centroid
        taken[nearest] = True

    return labels


def quantise(points: torch.Tensor, codebooks: torch.Tensor) -> torch.Tensor:
    """Return the residuals of the points after every stage."""
    for codebook in codebooks:
        distances = torch.cdist(points, codebook).square()
        points = points - codebook[assign(distances)]
        del distances  # or two stages' distances would be in memory at once

    return points


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8192, help="points in a step")
    parser.add_argument("--dim", type=int, default=50, help="dimensions of a point")
    parser.add_argument("--stages", type=int, default=3, help="codebooks")
    parser.add_argument("--centroids", type=int, default=8192, help="centroids in a codebook")
    parser.add_argument("--steps", type=int, default=3, help="steps to time")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"

    torch.manual_seed(42 + int(os.environ.get("RANK", "0")))
    points = torch.randn(args.batch, args.dim, device=device)
    codebooks = torch.randn(args.stages, args.centroids, args.dim, device=device)

    quantise(points, codebooks[:1]).sum().item()  # warm-up

    step_ms = []
    for _ in range(args.steps):
        start = time.perf_counter()
        quantise(points, codebooks).sum().item()  # .item() waits for the device
        step_ms.append((time.perf_counter() - start) * 1e3)

    print(f"device={device} ms_per_step={statistics.median(step_ms):.3f} best_ms={min(step_ms):.3f}")


if __name__ == "__main__":
    main()
