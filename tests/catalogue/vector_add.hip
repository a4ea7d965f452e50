// Healthy: the smallest useful program, with a ragged last block.
#include "catalogue.h"

__global__ void vector_add(int *sum, const int *left, const int *right, unsigned count) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = left[i] + right[i];
}

int main() {
  const unsigned count = 1000;
  int values[count], sums[count];
  for (unsigned i = 0; i < count; i++) values[i] = 3 * i;
  int *input = device_array<int>(count), *output = device_array<int>(count);
  copy(input, values, count);
  LAUNCH(vector_add, 8, 128, output, input, input, count);
  synchronize();
  copy(sums, output, count);
  for (unsigned i = 0; i < count; i++) EXPECT(sums[i] == 2 * values[i]);
  device_free(input);
  device_free(output);
  SAY("result=ok");
}
