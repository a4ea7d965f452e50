// Healthy: saves each trap handler that the process gives the driver, as N.code and N.memory, and
// prints where they were. It must be linked with -rdynamic, so that this ioctl is the one called.
#include <dlfcn.h>

#include "catalogue.h"

const unsigned long set_trap_handler = 0x40184b13;

struct Handler {
  const char *code, *memory;
} handlers[8];
int count;

extern "C" int ioctl(int descriptor, unsigned long request, void *argument) {
  if (request == set_trap_handler && count < 8) handlers[count++] = *(Handler *)argument;
  return ((decltype(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(descriptor, request, argument);
}

// Saves as many pages as can be read, up to `limit`.
void save(int index, const char *kind, const char *address, int limit) {
  char name[32];
  snprintf(name, sizeof name, "%d.%s", index, kind);
  FILE *file = fopen(name, "w");
  while (limit-- && write(fileno(file), address, 4096) == 4096) address += 4096;
  fclose(file);
}

int main() {
  EXPECT(gpu_count() == 1);
  for (int i = 0; i < count; i++) {
    save(i, "code", handlers[i].code, 2);
    save(i, "memory", handlers[i].memory, 16);
    SAY("%d.code=%lu\n%d.memory=%lu", i, (uintptr_t)handlers[i].code, i, (uintptr_t)handlers[i].memory);
  }
  SAY("count=%d", count);
}
