// Mistakes that surface in a library's code. Usage: own_code CASE
#include <hip/hip_runtime.h>

#include "catalogue.h"
#include "reading/vendor/sums.h"

#include <functional>
#include <vector>

// One kernel of a library in the program's own tree has two callers, with a host array each.
__attribute__((noinline)) void coarsen(std::vector<int> &counts, int *out) {
  sums::total(counts.data(), out); // mark: coarsen
  synchronize();
}

__attribute__((noinline)) void interpolate(std::vector<int> &counts, int *out) {
  sums::total(counts.data(), out); // mark: interpolate
  synchronize();
}

// The guilty instruction lies in HIP's header.
__global__ void count(int *counter) {
  atomicAdd(counter, 1); // mark: atomic
}

// The standard library's frames lie between the program's and the runtime's.
void count_in_freed_memory() {
  // What HIP allocates at its first launch might take the freed memory.
  count<<<1, 1>>>(device_array<int>(1));
  synchronize();
  void *counter;
  std::function<hipError_t(void **, size_t)> allocate = (hipError_t (*)(void **, size_t))hipMalloc;
  std::function<hipError_t(void *)> release = hipFree;
  CHECK(allocate(&counter, 8 << 20)); // mark: allocate
  CHECK(release(counter)); // mark: free
  count<<<1, 1>>>((int *)counter);
  synchronize();
}

int main(int, char **arguments) {
  std::vector<int> counts(64, 1);
  int *out = device_array<int>(1);
  if (!strcmp(arguments[1], "coarsen")) coarsen(counts, out);
  if (!strcmp(arguments[1], "interpolate")) interpolate(counts, out);
  if (!strcmp(arguments[1], "freed")) count_in_freed_memory();
}
