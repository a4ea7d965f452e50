// An MPI job in which ranks 2 and 3 write through a null pointer, and rank 6 traps.
#include "catalogue.h"

__global__ void scale(int *out, int *null, int rank) {
  if (rank == 6) __builtin_trap(); // mark: trap
  int *target = rank == 2 || rank == 3 ? null + 4096 * rank : out;
  out[0] = atomicAdd(target + threadIdx.x, 1); // mark: fault
}

int main() {
  LAUNCH(scale, 1, 64, device_array<int>(64), nullptr, atoi(getenv("OMPI_COMM_WORLD_RANK")));
  synchronize();
}
