// Faulty: writes one element too many, with the ids of HIP's own headers.
#include <hip/hip_runtime.h>

#include "catalogue.h"

__global__ void inclusive(float *out, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index <= count) out[index] = 1;
}

int main() {
  LAUNCH(inclusive, 2, 128, device_array<float>(200), 200);
  synchronize();
}
