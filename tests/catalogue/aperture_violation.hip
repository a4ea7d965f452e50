// Faulty: thread (37,0,0) of block (2,1,0) reads an address that lies in no aperture.
#include "catalogue.h"

__global__ void gather(int *out, const int *good, const int *bad) {
  bool chosen = blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37;
  out[threadIdx.x] = *(chosen ? bad : good) + 1; // mark: fault
}

int main() {
  int *out = device_array<int>(64), *bad = (int *)0x5a5a00000000beb0;
  SAY("address=%p", bad);
  LAUNCH(gather, dim3(4, 2), 64, out, device_array<int>(1), bad);
  synchronize();
}
