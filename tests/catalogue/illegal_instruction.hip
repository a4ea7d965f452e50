// Faulty: thread (37,0,0) of block (2,1,0) meets an undefined opcode.
#include "catalogue.h"

__global__ void decode(int *out) {
  if (blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37)
    UNDEFINED_INSTRUCTION(); // mark: fault
  out[threadIdx.x] = 1;
}

int main() {
  LAUNCH(decode, dim3(4, 2), 64, device_array<int>(64));
  synchronize();
}
