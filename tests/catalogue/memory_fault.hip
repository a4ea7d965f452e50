// Faulty: thread (37,0,0) of block (2,1,0) reads through a pointer to nothing.
#include "catalogue.h"

__device__ __forceinline__ int fetch(const int *source) {
  return *source + 1; // mark: fault
}

__global__ void gather(int *out, const int *good, const int *bad) {
  bool chosen = blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37;
  out[threadIdx.x] = fetch(chosen ? bad : good); // mark: call
}

int main() {
  int *out = device_array<int>(64), *bad = (int *)0x123456789ab0;
  SAY("address=%p", bad);
  LAUNCH(gather, dim3(4, 2), 64, out, device_array<int>(1), bad); // mark: launch
  synchronize();
  await_fault();
}
