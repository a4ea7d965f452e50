// Faulty only under --guard: "overrun BYTES" writes to the 256th byte after a buffer of that size, and
// "freed BYTES" writes to a buffer after another of its size has been allocated.
#include "catalogue.h"

__global__ void poke(char *buffer, size_t offset) {
  buffer[offset] = 1; // mark: fault
}

int main(int, char **arguments) {
  size_t size = atol(arguments[2]), offset = 0;
  char *buffer = device_array<char>(size); // mark: allocated
  char *neighbour = device_array<char>(size);
  LAUNCH(poke, 1, 1, buffer, size - 1);
  LAUNCH(poke, 1, 1, neighbour, 0);
  synchronize();
  if (!strcmp(arguments[1], "freed")) {
    device_free(buffer); // mark: freed
    device_array<char>(size);
  } else {
    offset = size + 255;
  }
  SAY("buffer=%p\naddress=%p", buffer, buffer + offset);
  LAUNCH(poke, 1, 1, buffer, offset);
  synchronize();
}
