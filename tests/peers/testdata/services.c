/* Uses each part of MPI that depends on the launcher. Rank 0 prints what it learns. It needs an even number of ranks.
 * With an argument, the last rank misbehaves in that way instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static int size_of(MPI_Comm comm) {
  int ranks;
  MPI_Comm_size(comm, &ranks);
  return ranks;
}

static int sum_of_ranks(MPI_Comm comm) {
  int sum;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

static int ranks_on_this_node(void) {
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int ranks = size_of(node);
  MPI_Comm_free(&node);
  return ranks;
}

/* The job's second half finds the first by name, and connects to it. Returns the sum of the other half's ranks. */
static int connect_halves(void) {
  int is_server = rank < size / 2;
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm half, both;
  MPI_Comm_split(MPI_COMM_WORLD, is_server, rank, &half);

  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("service", MPI_INFO_NULL, port);
  }
  MPI_Barrier(MPI_COMM_WORLD);

  if (is_server) {
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &both);
  } else {
    MPI_Lookup_name("service", MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &both);
  }
  int sum = sum_of_ranks(both);
  MPI_Comm_disconnect(&both);

  if (rank == 0) {
    MPI_Unpublish_name("service", MPI_INFO_NULL, port);
    MPI_Close_port(port);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_free(&half);
  return sum;
}

static int finds_unpublished_name(void) {
  char port[MPI_MAX_PORT_NAME];
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  return MPI_Lookup_name("service", MPI_INFO_NULL, port) == MPI_SUCCESS;
}

/* Sums the ranks over a communicator that a session makes, if this MPI has sessions. */
static int sum_in_session(void) {
#if OMPI_MAJOR_VERSION >= 5 || MPI_VERSION >= 4
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "everyone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  int sum = sum_of_ranks(comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return sum;
#else
  return sum_of_ranks(MPI_COMM_WORLD);
#endif
}

static void misbehave(const char *how) {
  if (strcmp(how, "exit") == 0) {
    exit(0);
  } else if (strcmp(how, "abort-with-0") == 0) {
    MPI_Abort(MPI_COMM_WORLD, 0);
  } else if (strcmp(how, "bad-call") == 0) {
    MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
  } else if (strcmp(how, "spawn") == 0) {
    MPI_Comm child;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
  }

  puts("waiting");
  fflush(stdout);
  pause();
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  size = size_of(MPI_COMM_WORLD);

  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 1 && rank == size - 1) {
    misbehave(argv[1]);
  }

  int local = ranks_on_this_node();
  int session = sum_in_session();
  int other_half = connect_halves();
  int other_half_again = connect_halves();
  int found = finds_unpublished_name();

  if (rank == 0) {
    printf("local=%d session=%d other_half=%d,%d found=%d\n", local, session, other_half, other_half_again, found);
  }
  return MPI_Finalize();
}
