// Usage: world [abort | crash | spawn]
// Prints what a rank knows of its world, unless the argument has the last rank misbehave.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  const char *act = argc > 1 ? argv[1] : "";
  int rank, size, sum, neighbours;
  MPI_Comm node;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &neighbours);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == size - 1 && !strcmp(act, "abort")) MPI_Abort(MPI_COMM_WORLD, 3);
  if (rank == size - 1 && !strcmp(act, "crash")) raise(SIGKILL);
  if (rank == size - 1 && !strcmp(act, "spawn"))
    MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &node, MPI_ERRCODES_IGNORE);
  if (*act)
    for (;;) raise(SIGSTOP);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d, sum %d, %d here\n", rank, size, sum, neighbours);
  return MPI_Finalize();
}
