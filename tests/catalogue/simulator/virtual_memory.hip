// Maps one buffer at two addresses through the virtual-memory API, which came with ROCm 6. It then
// unmaps one of them, and faults there. For plain HSA only.
#include "catalogue.h"

// The oldest headers that the catalogue is built with lack these.
namespace vmem {
struct Access {
  int permissions;
  hsa_agent_t agent;
};
constexpr int pinned = 1, read_write = 3;
int reserve(void **, size_t, uint64_t at, uint64_t flags) asm("hsa_amd_vmem_address_reserve");
int create(hsa_amd_memory_pool_t, size_t, int type, uint64_t flags, uint64_t *handle)
    asm("hsa_amd_vmem_handle_create");
int map(void *, size_t, size_t offset, uint64_t handle, uint64_t flags) asm("hsa_amd_vmem_map");
int unmap(void *, size_t) asm("hsa_amd_vmem_unmap");
int allow(void *, size_t, const Access *, size_t count) asm("hsa_amd_vmem_set_access");
} // namespace vmem

__global__ void add(unsigned *to, const unsigned *from, unsigned amount) { *to = *from + amount; }

int main() {
  const size_t size = 2 << 20;
  uint64_t handle;
  CHECK(vmem::create(gpu().memory, size, vmem::pinned, 0, &handle));
  unsigned *aliases[2], *result = host_array<unsigned>(1);
  for (unsigned *&alias : aliases) {
    const vmem::Access access = {vmem::read_write, gpu().agent};
    CHECK(vmem::reserve((void **)&alias, size, 0, 0));
    CHECK(vmem::map(alias, size, 0, handle, 0));
    CHECK(vmem::allow(alias, size, &access, 1));
  }
  LAUNCH(add, 1, 1, aliases[0], result, 40);
  LAUNCH(add, 1, 1, result, aliases[1], 2);
  synchronize();
  SAY("sum=%u", *result);

  CHECK(vmem::unmap(aliases[1], size));
  SAY("address=%p", aliases[1]);
  LAUNCH(add, 1, 1, result, aliases[1], 0);
  synchronize();
}
