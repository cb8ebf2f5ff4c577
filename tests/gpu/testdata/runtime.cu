// A CUDA runtime program: prints the total that it sees, and the error of an allocation past it.
#include <cstdio>

__global__ void set(int *to) { *to = 7; }

int main() {
  size_t free_bytes, total;
  int *cell, seven = 0;
  void *too_much;
  cudaMemGetInfo(&free_bytes, &total);
  cudaMalloc(&cell, sizeof *cell);
  set<<<1, 1>>>(cell);
  cudaMemcpy(&seven, cell, sizeof seven, cudaMemcpyDeviceToHost);
  int error = cudaMalloc(&too_much, total);
  printf("total=%zu seven=%d error=%d reset=%d\n", total, seven, error, cudaDeviceReset());
}
