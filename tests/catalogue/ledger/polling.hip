// Faulty: learns of its launches' ends from memory, with no completion signal, and then uses the
// place of their arguments again. Each launch has as many threads as its value says.
#include "catalogue.h"

__global__ void store(volatile uint64_t *to, uint64_t value) { *to = value; }

int main() {
  volatile uint64_t *to = host_array<uint64_t>(1);
  void *place = host_array<char>(4096);
  for (unsigned value = 1; value <= 3; value++) {
    hsa_kernel_dispatch_packet_t packet = PACKET(store, 1, value);
    packet.kernarg_address = place;
    packet.completion_signal = {};
    Launcher<decltype(store)>{packet}(to, value);
    hsa_signal_subtract_relaxed(gpu().pending, 1);
    while (*to != value) usleep(100);
  }
  memset(place, 9, 4096);
  LAUNCH(store, 1, 4, nullptr, 4);
  synchronize();
}
