/* Prints which of the job's programs this rank runs. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank, size, is_set;
  int *app_number;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app_number, &is_set);
  printf("%s: rank %d of %d, program %d\n", argv[1], rank, size, is_set ? *app_number : -1);
  return MPI_Finalize();
}
