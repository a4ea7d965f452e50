// Healthy: counts the system calls and allocations of launches from four places that have been
// launched from before.
#include "catalogue.h"
#include "ledger/single_step.h"

__global__ void nothing(int) {}

hsa_kernel_dispatch_packet_t packet;

template <int Site> __attribute__((noinline)) void launch_from() {
  submit(packet);
  asm volatile("" ::"r"(Site));
}

int main() {
  packet = PACKET(nothing, 1, 1);
  submit(packet);
  for (volatile int round = 0; round < 3; round++) {
    synchronize();
    Steps steps = count_steps(round == 2, [] {
      launch_from<0>(), launch_from<1>(), launch_from<2>(), launch_from<3>();
    });
    if (round == 2) SAY("warm=%ld system calls, %ld allocations", steps.system_calls, steps.allocations);
  }
  Steps steps = count_steps(true, [] {
    static void *volatile kept;
    kept = malloc(1), getppid();
  });
  SAY("control=%ld system calls, %ld allocations", steps.system_calls, steps.allocations);
  synchronize();
}
