// Faulty: copies and fills through the runtime alone, and then a kernel traps. Plain HSA only.
#include "catalogue.h"

__global__ void stop(int) { __builtin_trap(); }

int main() {
  char *device = device_array<char>(4096), *host = host_array<char>(4096);
  for (int round = 0; round < 1100; round++) CHECK(hsa_amd_memory_fill(host, 0, 1));
  CHECK(hsa_memory_copy(device, host, 100)); // mark: copy
  CHECK(hsa_amd_memory_fill(device + 8, 1, 50)); // mark: fill
  EXPECT(hsa_memory_copy(device, nullptr, 700));
  hsa_agent_t agent = gpu().agent;
  hsa_signal_t done = gpu().pending;
  hsa_signal_add_relaxed(done, 1);
  CHECK(hsa_amd_memory_async_copy(host, agent, device, agent, 300, 0, nullptr, done)); // mark: async
  synchronize();
  SAY("device=%p\nhost=%p", device, host);
  LAUNCH(stop, 1, 1, 0);
  synchronize();
}
