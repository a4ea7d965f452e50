// Faulty: the last act of thread (37,0,0) of block (2,1,0) is a write through a pointer to nothing.
#include "catalogue.h"

__global__ void scatter(int *good, int *bad) {
  bool chosen = blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37;
  *(chosen ? bad : good + threadIdx.x) = 1; // mark: fault
}

int main() {
  int *bad = (int *)0x123456789ab0;
  SAY("address=%p", bad);
  LAUNCH(scatter, dim3(4, 2), 64, device_array<int>(64), bad);
  synchronize();
  await_fault();
}
