// Healthy: block (2,1,0) passes `s_trap 3`, which stops a wave only under a debugger.
#include "catalogue.h"

__global__ void inspect(unsigned *out) {
  unsigned block = blockIdx.y * 4 + blockIdx.x;
  if (block == 6) __builtin_debugtrap(); // mark: breakpoint
  out[block * 32 + threadIdx.x] = block + threadIdx.x;
}

__global__ void fail() { __builtin_trap(); }

// With an argument, the program then fails, so that a report shows what was recorded.
int main(int argc, char **) {
  unsigned result[256], *out = device_array<unsigned>(256);
  LAUNCH(inspect, dim3(4, 2), 32, out);
  synchronize();
  copy(result, out, 256);
  for (unsigned i = 0; i < 256; i++) EXPECT(result[i] == i / 32 + i % 32);
  SAY("result=ok");
  if (argc > 1) LAUNCH(fail, 1, 1);
  synchronize();
}
