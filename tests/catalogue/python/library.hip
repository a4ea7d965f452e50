// A library for stacks.py to call.
#include "catalogue.h"

constexpr int FIRST_SIZE = 100000, MOST_LAUNCHES = 30;

__global__ void store(int *out) { *out = 1; }

// Allocates, copies, launches and frees, with sizes that tell the calls of each number apart.
extern "C" void work(int number) {
  if (!number) return;
  static char zeros[2 * FIRST_SIZE];
  char *buffer = device_array<char>(FIRST_SIZE + number);
  copy(buffer, zeros, FIRST_SIZE + number);
  if (number <= MOST_LAUNCHES) store<<<number, 3>>>((int *)buffer);
  device_free(buffer);
}

extern "C" void fault() {
  store<<<1, 1>>>(nullptr);
  synchronize();
}
