/* Sums the ranks with MPI. With an argument, the last rank aborts with that code instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc > 1 && rank == size - 1) {
    MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
  }
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("size=%d sum=%d\n", size, sum);
  }
  return MPI_Finalize();
}
