// Healthy: waits for a line, so that tracers can attach, then launches and allocates.
#include "catalogue.h"

__global__ void fill(int *out, int value) { out[threadIdx.x] = value; }
template <class T> __global__ void scale(T *out) { out[threadIdx.x] *= 2; }

int main() {
  int *early = device_array<int>(64);
  SAY("ready");
  getchar();
  int *kept = device_array<int>(250), *freed = device_array<int>(500);
  for (int n = 0; n < 3; n++) LAUNCH(fill, dim3(2, 3), dim3(8, 4, 2), kept, n);
  LAUNCH(scale<int>, 1, 64, kept);
  device_free(freed);
  device_free(early);
  SAY("kept=%p\nfreed=%p\nthread=%d", kept, freed, gettid());
}
