// Healthy: a cooperative launch, which has a queue of its own.
#include "catalogue.h"

constexpr unsigned blocks = 4;

// Each block waits for all, which works only if all are resident.
__global__ void meet(unsigned *arrived) {
  if (threadIdx.x == 0) atomicAdd(arrived, 1u);
  while (__atomic_load_n(arrived, __ATOMIC_RELAXED) < blocks) __builtin_amdgcn_s_sleep(1);
}

int main() {
  unsigned *arrived = device_array<unsigned>(1), result = 0;
  copy(arrived, &result, 1);
  void *arguments[] = {&arrived};
  CHECK(hipLaunchCooperativeKernel((const void *)meet, blocks, 64, arguments, 0, nullptr));
  synchronize();
  copy(&result, arrived, 1);
  EXPECT(result == blocks);
  SAY("result=ok");
}
