// HIP's virtual-memory calls, as ROCm 6 has them.
#pragma once

#include "catalogue.h"

struct ChunkProperties {
  int type, handle_type, location_type, gpu;
  char rest[16];
};
struct ChunkAccess {
  int location_type, gpu, flags;
};

extern "C" {
hipError_t hipMemAddressReserve(char **, size_t, size_t alignment, void *hint, uint64_t flags);
hipError_t hipMemCreate(void **chunk, size_t, const ChunkProperties *, uint64_t flags);
hipError_t hipMemMap(void *, size_t, size_t offset, void *chunk, uint64_t flags);
hipError_t hipMemSetAccess(void *, size_t, const ChunkAccess *, size_t count);
hipError_t hipMemUnmap(void *, size_t);
}

// Gives GPU 0 new memory at a reserved place.
inline void map_chunk(char *place, size_t size) {
  const int pinned = 1, on_gpu = 1, read_write = 3;
  const ChunkProperties properties = {pinned, 0, on_gpu, 0};
  const ChunkAccess access = {on_gpu, 0, read_write};
  void *chunk;
  CHECK(hipMemCreate(&chunk, size, &properties, 0));
  CHECK(hipMemMap(place, size, 0, chunk, 0));
  CHECK(hipMemSetAccess(place, size, &access, 1));
}
