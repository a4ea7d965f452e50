// Faulty: an unsigned counter is never below 0. The compiler drops the endless loop, and the
// kernel's end with it. It is alone here, since it would run on into any kernel after it.
#include "catalogue.h"

__global__ void sum_backward(float *total, unsigned terms) {
  float sum = 0;
  for (unsigned k = terms - 1; k >= 0; k--) sum += 1 / (k + 1.0f);
  *total = sum;
}

int main() {
  LAUNCH(sum_backward, 1, 1, device_array<float>(1), 1000);
  synchronize();
}
