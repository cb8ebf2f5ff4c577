"""Times gloo's ring all-reduce, and checks its sums. Usage: ring.py MEBIBYTES ROUNDS"""

import sys
import time

import torch
import torch.distributed as dist


def main(mebibytes: int, rounds: int) -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()

    for _ in range(rounds):
        values = torch.full(((mebibytes << 20) // 4,), float(rank), dtype=torch.float32)
        dist.barrier()

        began = time.perf_counter()
        dist.all_reduce(values)
        dist.barrier()
        seconds = time.perf_counter() - began

        if not bool((values == size * (size - 1) // 2).all()):
            sys.exit(f"rank {rank} has a wrong sum")
        if rank == 0:
            print(f"seconds={seconds:.4f}")

    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
