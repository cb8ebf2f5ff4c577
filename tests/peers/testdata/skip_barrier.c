/* An MPI program whose rank 1 never comes to a barrier. The test finds the lines by their comments. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank;
  char started[4096];

  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  snprintf(started, sizeof started, "%s/%d", getenv("STARTED_DIR"), rank);
  fclose(fopen(started, "w"));

  while (rank == 1) {
    pause(); /* stray wait */
  }

  MPI_Barrier(MPI_COMM_WORLD); /* the barrier */
  return MPI_Finalize();
}
