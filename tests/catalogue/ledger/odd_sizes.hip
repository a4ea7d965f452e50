// Healthy: uses buffers of awkward sizes in every way that needs their true base.
#include "catalogue.h"

#include <hsa/hsa_ext_amd.h>
#include <initializer_list>

extern "C" hipError_t hipMemGetAddressRange(void **base, size_t *size, void *pointer);
extern "C" hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags);

__global__ void add_ends(char *to, const char *from, size_t size) {
  to[0] += from[0];
  if (size > 1) to[size - 1] += from[size - 1];
}

void check_bounds(char *buffer, size_t size) {
  EXPECT((uintptr_t)buffer % 256 == 0);
  void *base;
  size_t found;
  CHECK(hipMemGetAddressRange(&base, &found, buffer + size - 1));
  EXPECT(base == buffer && found == size);
  hsa_amd_pointer_info_t info = {sizeof info};
  CHECK(hsa_amd_pointer_info_set_userdata(buffer, &info));
  CHECK(hsa_amd_pointer_info(buffer + size / 2, &info, nullptr, nullptr, nullptr));
  EXPECT(info.agentBaseAddress == buffer && info.sizeInBytes >= size && info.userData == &info);
}

int main() {
  CHECK(hipDeviceEnablePeerAccess(1, 0));
  for (size_t size : {1, 255, 257, 4096, 70001, (2 << 20) + 1000}) {
    char *host, *first = device_array<char>(size);
    use_gpu(1);
    char *peer = device_array<char>(size);
    use_gpu(0);
    CHECK(hipHostMalloc(&host, size));
    for (char *buffer : {first, peer, host}) check_bounds(buffer, size);

    for (size_t n = 0; n < size; n++) host[n] = n % 50;
    copy(peer, host, size);
    CHECK(hipMemset(first, 3, size));
    LAUNCH(add_ends, 1, 1, first, peer, size);
    LAUNCH(add_ends, 1, 1, first, host, size);
    synchronize();
    char *result = (char *)malloc(size);
    copy(result, first, size);
    for (size_t n = 0; n < size; n++) EXPECT(result[n] == 3 + (n == size - 1 ? 2 * host[n] : 0));
    free(result);
    device_free(first);
    device_free(peer);
    CHECK(hipHostFree(host));
  }
}
