// Managed memory, which HIP makes of the program's own pages where the driver has the SVM ioctl.
//
// Healthy with no argument. With "freed" a kernel writes to it after it has been freed, and with
// "unmapped" to registered pages that the program has since unmapped.
#include "catalogue.h"

#include <sys/mman.h>

extern "C" {
hipError_t hipMallocManaged(void **, size_t, unsigned flags);
hipError_t hipMemAdvise(const void *, size_t, int advice, int device);
hipError_t hipMemPrefetchAsync(const void *, size_t, int device, hipStream_t);
hipError_t hipMemRangeGetAttribute(void *value, size_t, int attribute, const void *, size_t);
}
enum { ATTACH_GLOBAL = 1 };
enum { SET_READ_MOSTLY = 1, SET_PREFERRED_LOCATION = 3 };
enum { READ_MOSTLY = 1, PREFERRED_LOCATION = 2, LAST_PREFETCH_LOCATION = 4 };

constexpr size_t size = 4 << 20, count = size / sizeof(int);

__global__ void twice(int *values) { values[threadIdx.x] *= 2; }

int attribute(int which, const int *values, size_t bytes) {
  int value = 99;
  CHECK(hipMemRangeGetAttribute(&value, sizeof value, which, values, bytes));
  return value;
}

void use_and_advise(int *values) {
  CHECK(hipMemAdvise(values, size / 2, SET_READ_MOSTLY, 0));
  CHECK(hipMemAdvise(values, size / 2, SET_PREFERRED_LOCATION, 0));
  CHECK(hipMemPrefetchAsync(values, size, 0, nullptr));
  // Across the place where the advice ends.
  int *middle = values + count / 2 - 32;
  for (int i = 0; i < 64; i++) middle[i] = i;
  LAUNCH(twice, 1, 64, middle);
  synchronize();
  for (int i = 0; i < 64; i++) EXPECT(middle[i] == 2 * i);
  EXPECT(attribute(READ_MOSTLY, values, size / 2) == 1 && attribute(READ_MOSTLY, values, size) == 0);
  EXPECT(attribute(PREFERRED_LOCATION, values, size / 2) == 0);
  EXPECT(attribute(PREFERRED_LOCATION, values, size) < 0);
  EXPECT(attribute(LAST_PREFETCH_LOCATION, values, size) == 0);
}

int main(int argument_count, char **arguments) {
  int *values;
  CHECK(hipMallocManaged((void **)&values, size, ATTACH_GLOBAL));
  use_and_advise(values);
  if (argument_count > 1 && !strcmp(arguments[1], "unmapped")) {
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(hipHostRegister(pages, size, 0));
    CHECK(hipHostGetDevicePointer((void **)&values, pages, 0));
    CHECK(munmap(pages, size));
  } else {
    CHECK(hipFree(values));
  }
  if (argument_count > 1) {
    SAY("address=%p", values + count / 2);
    LAUNCH(twice, 1, 64, values + count / 2);
    synchronize();
  }
  SAY("result=ok");
}
