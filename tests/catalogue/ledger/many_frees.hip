// Healthy: frees far more buffers than the guard's quarantine holds, and measures what is still held.
#include "catalogue.h"

__global__ void nothing(int) {}

long mapped_pages() {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(file, "%ld", &pages) == 1);
  fclose(file);
  return pages;
}

int main() {
  constexpr size_t size = 1 << 20;
  device_free(device_array<char>(size));
  long before = mapped_pages();
  for (int n = 0; n < 6000; n++) device_free(device_array<char>(size));
  SAY("held_mib=%ld", (mapped_pages() - before) / 256);
}
