// Faulty: `crowd BLOCKS [MIB]` holds MIB of device memory, waits until BLOCKS blocks of 256 threads
// are all on the GPU, and then has every one of them store through a null pointer.
#include "catalogue.h"

__global__ void crowd(unsigned *arrived, unsigned blocks, int *null) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1u);
    while (atomicAdd(arrived, 0u) < blocks) __builtin_amdgcn_s_sleep(64);
  }
  __syncthreads();
  null[threadIdx.x] = 1; // mark: fault
  for (;;) __builtin_amdgcn_s_sleep(64);
}

int main(int argc, char **argv) {
  unsigned blocks = atoi(argv[1]), zero = 0, *arrived = device_array<unsigned>(1);
  if (argc > 2) device_array<char>((size_t)atoi(argv[2]) << 20);
  copy(arrived, &zero, 1);
  LAUNCH(crowd, blocks, 256, arrived, blocks, (int *)nullptr);
  synchronize();
}
