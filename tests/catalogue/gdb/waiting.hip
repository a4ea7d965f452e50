// Healthy: a kernel waits until the host has read a line, and then gives its result. Plain HSA only.
#include "catalogue.h"

#include <sys/prctl.h>

__global__ void wait_for_host(volatile unsigned *flags) {
  flags[1 + blockIdx.x] = 1;
  while (!flags[0]) __builtin_amdgcn_s_sleep(8); // mark: wait
  flags[1 + blockIdx.x] = 2;
}

__attribute__((noinline)) void checkpoint() { asm volatile(""); }

int main() {
  // Where Yama lets only a parent attach.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  volatile unsigned *flags = host_array<unsigned>(3);
  LAUNCH(wait_for_host, 2, 32, flags);
  while (!flags[1] || !flags[2]) usleep(1000);
  SAY("waiting=2");
  for (int i = 0; i < 12; i++) {
    checkpoint();
    usleep(2000);
  }
  getchar();
  flags[0] = 1;
  synchronize();
  EXPECT(flags[1] == 2 && flags[2] == 2);
  SAY("result=ok");
}
