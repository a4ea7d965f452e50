// Memory that the host sees otherwise than the GPU does. The argument names the case. For ROCm 6.
#include "chunks.h"
#include "truth.h"

extern "C" {
hipError_t hipMallocManaged(void **, size_t, unsigned flags);
hipError_t hipMemAdvise(const void *, size_t, int advice, int gpu);
}

constexpr size_t CHUNK = 2 << 20;

__global__ void put(long *to, long value) { to[threadIdx.x] = value; } // mark: put

long *chunk_of(long value) {
  char *place;
  CHECK(hipMemAddressReserve(&place, CHUNK, 0, nullptr, 0));
  map_chunk(place, CHUNK);
  put<<<1, 64>>>((long *)place, value);
  return (long *)place;
}

__global__ void wait_for_seven(volatile long *flag) {
  while (*flag != 7) {
  }
}

void spin() { wait_for_seven<<<1, 64>>>(chunk_of(5)); }

__global__ void chase(float **table) { *table[threadIdx.x] = 1; }

void wild_pointer() { chase<<<1, 1>>>((float **)chunk_of(0x2badbad00000)); }

void freed_managed() {
  const int attach_global = 1, unset_accessed_by = 6;
  long *managed;
  CHECK(hipMallocManaged((void **)&managed, LONE_BYTES, attach_global));
  CHECK(hipMemAdvise(managed + 512, 4096, unset_accessed_by, 0));
  put<<<1, 1>>>(managed, 1);
  synchronize();
  CHECK(hipFree(managed));
  expect("put", "put", "write", "use_after_free");
  expect_buffer(managed);
  guilty_at(0, 1, managed);
  truth_is_told();
  put<<<1, 1>>>(managed, 1);
}

int main(int, char **argv) {
  CASE(spin);
  CASE(wild_pointer);
  CASE(freed_managed);
  synchronize();
}
