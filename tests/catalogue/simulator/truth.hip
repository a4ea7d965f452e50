// Faulty: in block (1,2,0), the threads (5,6,1) and (7,6,1) store to nothing.
//
// With "scalar" the whole wave reads from there instead, and with "call" it jumps there.
#include "catalogue.h"

extern "C" __global__ void scatter(long *good, long *bad) {
  bool chosen = blockIdx.x == 1 && blockIdx.y == 2 && (threadIdx.x | 2) == 7 &&
                threadIdx.y == 6 && threadIdx.z == 1;
  (chosen ? bad : good)[threadIdx.x] = 1; // mark: fault
}

extern "C" __global__ void broadcast(long *__restrict__ good, const long *__restrict__ bad) {
  good[threadIdx.x] = *bad;
}

extern "C" __global__ void call(void (*bad)()) { bad(); }

int main(int count, char **arguments) {
  long *good = device_array<long>(64), *bad = (long *)strtoul(arguments[1], nullptr, 0);
  if (!bad) bad = good;
  if (count == 2) LAUNCH(scatter, dim3(2, 3), dim3(8, 8, 2), good, bad);
  else if (!strcmp(arguments[2], "scalar")) LAUNCH(broadcast, 1, 32, good, (const long *)bad);
  else LAUNCH(call, 1, 32, (void (*)())bad);
  synchronize();
}
