// Faulty, and what `make demo` runs: a cache is freed while a copy of its handle is still in use.
#include "catalogue.h"

struct Cache {
  long capacity;
  float *data;
};

__global__ void clear(Cache cache) { cache.data[threadIdx.x] = 0; }

__global__ void append(Cache cache, long slot, float value) {
  if (threadIdx.x == 9)
    cache.data[slot] = value;
}

__attribute__((noinline)) Cache create_cache(long capacity) {
  Cache cache = {capacity};
  CHECK(hipMalloc((void **)&cache.data, capacity * sizeof(float)));
  return cache;
}

__attribute__((noinline)) void evict_cache(Cache cache) { CHECK(hipFree(cache.data)); }

__attribute__((noinline)) void decode_step(Cache cache, long slot) {
  append<<<1, 64>>>(cache, slot, 0.5f);
  CHECK(hipDeviceSynchronize());
}

int main() {
  Cache cache = create_cache(16 << 20);
  clear<<<1, 64>>>(cache);
  decode_step(cache, 0);
  evict_cache(cache);
  decode_step(cache, 5 << 20);
}
