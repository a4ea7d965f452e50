// Healthy: prints a word that one of HIP's kernels filled, and the program's own then overwrote.
#include "catalogue.h"

__global__ void overwrite(int *value) { *value = 7; }

int main() {
  int *value = device_array<int>(1), result = 0;
  CHECK(hipMemset(value, 1, sizeof result));
  LAUNCH(overwrite, 1, 1, value);
  copy(&result, value, 1);
  SAY("value=%x", result);
}
