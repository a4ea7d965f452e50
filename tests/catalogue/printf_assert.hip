// One thread prints, which makes the GPU call the host. With an argument, an assertion then fails
// in thread (37,0,0) of block (2,1,0).
// The headers of HIP 6.4 use this macro, which clang 22 no longer defines.
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#include <hip/hip_runtime.h>

#include <assert.h>

#include "catalogue.h"

__global__ void greet(int answer) {
  if (blockIdx.x == 1 && threadIdx.x == 5) printf("device=%s %d\n", "says", answer);
}

__global__ void validate(unsigned forbidden) {
  assert((blockIdx.y * 4 + blockIdx.x) * 64 + threadIdx.x != forbidden); // mark: fault
}

int main(int argc, char **) {
  LAUNCH(greet, 2, 32, 42);
  synchronize();
  SAY("result=ok");
  if (argc > 1) LAUNCH(validate, dim3(4, 2), 64, 6 * 64 + 37);
  synchronize();
}
