// Faulty, plain HSA only: a dispatch packet that is wrong in the way that the argument names.
#include "catalogue.h"

__global__ void harmless() {}

int main(int argc, char **argv) {
  hsa_kernel_dispatch_packet_t packet = PACKET(harmless, 1, 64);
  const char *mistake = argc > 1 ? argv[1] : "type";
  if (!strcmp(mistake, "type")) packet.header |= 0xf0;
  if (!strcmp(mistake, "dimensions")) packet.setup = 0;
  if (!strcmp(mistake, "lds")) packet.group_segment_size = 1 << 20;
  if (!strcmp(mistake, "code")) packet.kernel_object = 0;
  if (!strcmp(mistake, "scratch")) packet.private_segment_size = 64 << 20;
  submit(packet);
  synchronize();
}
