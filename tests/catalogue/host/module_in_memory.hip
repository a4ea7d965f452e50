// Loads a module from memory, wipes that, and has its kernel `fill` write 64 ints to a buffer.
// Usage: module_in_memory FILE fits|null|short|unload-then-fault
#include "catalogue.h"
#include "usage.h"

#include <malloc.h>
#include <sys/stat.h>

extern "C" {
hipError_t hipModuleLoadData(void **module, const void *image);
hipError_t hipModuleGetFunction(void **function, void *module, const char *name);
hipError_t hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, unsigned shared, hipStream_t, void **arguments, void **);
hipError_t hipModuleUnload(void *module);
}

__global__ void fault(int *to) { *to = 1; }

// HIP makes and frees copies of the module, and whether malloc gives those back depends on the heap's layout.
double used_mib() {
  malloc_trim(0);
  return heap_mib();
}

int main(int, char **argv) {
  auto is = [&](const char *name) { return !strcmp(argv[2], name); };
  int *buffer = device_array<int>(is("short") ? 63 : 64), *to = is("null") ? nullptr : buffer;
  struct stat file;
  CHECK(stat(argv[1], &file));
  char *image = (char *)malloc(file.st_size);
  EXPECT(fread(image, file.st_size, 1, fopen(argv[1], "rb")));
  void *module, *function, *arguments[] = {&to};
  double before = used_mib();
  CHECK(hipModuleLoadData(&module, image));
  CHECK(hipModuleGetFunction(&function, module, "fill"));
  SAY("mib=%f", used_mib() - before);
  explicit_bzero(image, file.st_size);
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  synchronize();
  // A module stays loaded until HIP's own thread has let go of its launches, which no call waits for.
  if (is("unload-then-fault")) usleep(500000);
  CHECK(hipModuleUnload(module));
  if (is("unload-then-fault")) LAUNCH(fault, 1, 1, nullptr), synchronize();
}
