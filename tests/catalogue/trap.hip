// Faulty: thread (5,9,0) of block (2,1,0) traps in an inlined function.
#include "catalogue.h"

__device__ __forceinline__ void require(bool condition) {
  if (!condition) __builtin_trap(); // mark: fault
}

__global__ void validate(int *out, unsigned forbidden) {
  unsigned block = blockIdx.y * 4 + blockIdx.x, thread = threadIdx.y * 8 + threadIdx.x;
  require(block * 128 + thread != forbidden); // mark: call
  out[thread] = 1;
}

int main() {
  LAUNCH(validate, dim3(4, 2), dim3(8, 16), device_array<int>(128), 6 * 128 + 9 * 8 + 5);
  synchronize();
}
