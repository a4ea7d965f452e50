// Faulty: makes each kind of range, frees some, and then a kernel traps.
#include "catalogue.h"

#include <hsa/hsa_ext_amd.h>

// ROCm 6 has these. Handles and enumerations are spelt as integers.
#define WEAK extern "C" __attribute__((weak)) int
struct Access {
  uint32_t permissions;
  uint64_t agent;
};
WEAK reserve(char **, size_t, uint64_t, uint64_t) asm("hsa_amd_vmem_address_reserve");
WEAK create(uint64_t pool, size_t, int, uint64_t, uint64_t *) asm("hsa_amd_vmem_handle_create");
WEAK map(void *, size_t, size_t, uint64_t handle, uint64_t) asm("hsa_amd_vmem_map");
WEAK unmap(void *, size_t) asm("hsa_amd_vmem_unmap");
WEAK set_access(void *, size_t, const Access *, size_t) asm("hsa_amd_vmem_set_access");

__global__ void stop(int go_on) { if (!go_on) __builtin_trap(); }

void map_ranges(void *on_the_gpu) {
  hsa_amd_pointer_info_t info = {sizeof info};
  CHECK(hsa_amd_pointer_info(on_the_gpu, &info, nullptr, nullptr, nullptr));
  uint64_t pool = 0, handles[2];
  auto first = [](hsa_amd_memory_pool_t pool, void *found) {
    *(uint64_t *)found = pool.handle;
    return HSA_STATUS_INFO_BREAK;
  };
  hsa_amd_agent_iterate_memory_pools(info.agentOwner, first, &pool);

  constexpr size_t size = 2 << 20;
  char *range;
  CHECK(reserve(&range, 4 * size, 0, 0)); // mark: reserved
  for (uint64_t &handle : handles) CHECK(create(pool, size, 1, 0, &handle));
  CHECK(map(range + size, size, 0, handles[0], 0)); // mark: read_only
  CHECK(map(range + 2 * size, size, 0, handles[1], 0)); // mark: unmapped
  Access access = {HSA_ACCESS_PERMISSION_RO, info.agentOwner.handle};
  CHECK(set_access(range + size, size, &access, 1));
  CHECK(unmap(range + 2 * size, size)); // mark: release unmapped
  SAY("reserved=%p\nread_only=%p\nunmapped=%p", range, range + size, range + 2 * size);
}

int main() {
  void *device, *second, *freed, *host, *pinned;
  // What HIP allocates at its first launch might otherwise take the freed address.
  LAUNCH(stop, 1, 1, 1);
  synchronize();
  CHECK(hipMalloc(&device, 1000)); // mark: device
  CHECK(hipMalloc(&freed, 5 << 20)); // mark: freed
  CHECK(hipHostMalloc(&host, 3000)); // mark: host
  void *ordinary = aligned_alloc(4096, 8192);
  CHECK(hipHostRegister(ordinary, 8192, 0)); // mark: pinned
  CHECK(hipHostGetDevicePointer(&pinned, ordinary, 0));
  use_gpu(1);
  CHECK(hipMalloc(&second, 2000)); // mark: second
  if (reserve) map_ranges(second);
  use_gpu(0);
  CHECK(hipFree(freed)); // mark: release freed
  CHECK(hipHostUnregister(ordinary)); // mark: release pinned
  SAY("device=%p\nsecond=%p\nfreed=%p\nhost=%p\npinned=%p", device, second, freed, host, pinned);
  LAUNCH(stop, 1, 1, 0);
  synchronize();
}
