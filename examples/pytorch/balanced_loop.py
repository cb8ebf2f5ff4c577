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
    """Return what is left of the points after every stage."""
    for codebook in codebooks:
        points = points - codebook[assign(torch.cdist(points, codebook).square())]
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("batch", 8192), ("dim", 50), ("stages", 3), ("centroids", 8192), ("steps", 3):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(42 + int(os.environ.get("RANK", "0")))
    points = torch.randn(args.batch, args.dim, device=device)
    codebooks = torch.randn(args.stages, args.centroids, args.dim, device=device)
    quantise(points, codebooks[:1]).sum().item()  # warm-up
    times = []
    for _ in range(args.steps):
        began = time.perf_counter()
        quantise(points, codebooks).sum().item()  # .item() waits for the device
        times.append((time.perf_counter() - began) * 1e3)
    print(f"device={device} ms_per_step={statistics.median(times):.3f} best_ms={min(times):.3f}")


if __name__ == "__main__":
    main()
