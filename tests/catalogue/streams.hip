// Healthy: two streams ordered by an event, with HIP's own fill and copy kernels.
#include "catalogue.h"

__global__ void add_index(unsigned *values) { values[threadIdx.x] += threadIdx.x; }

extern "C" hipError_t hipEventDestroy(hipEvent_t);

int main() {
  const unsigned count = 256;
  unsigned *first = device_array<unsigned>(count), *second = device_array<unsigned>(count);
  unsigned result[count];
  hipStream_t producer, consumer;
  hipEvent_t produced;
  CHECK(hipStreamCreate(&producer));
  CHECK(hipStreamCreate(&consumer));
  CHECK(hipEventCreate(&produced));
  CHECK(hipMemset(first, 1, sizeof result));
  add_index<<<1, count, 0, producer>>>(first);
  CHECK(hipEventRecord(produced, producer));
  CHECK(hipStreamWaitEvent(consumer, produced, 0));
  CHECK(hipMemcpyAsync(second, first, sizeof result, hipMemcpyDeviceToDevice, consumer));
  add_index<<<1, count, 0, consumer>>>(second);
  synchronize();
  copy(result, second, count);
  for (unsigned i = 0; i < count; i++) EXPECT(result[i] == 0x01010101 + 2 * i);
  CHECK(hipEventDestroy(produced));
  CHECK(hipStreamDestroy(producer));
  CHECK(hipStreamDestroy(consumer));
  SAY("result=ok");
}
