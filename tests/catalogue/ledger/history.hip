// Faulty: `history CASE` does something that a later fault may need explained, and then a kernel
// writes through a null pointer.
#include "catalogue.h"

#include <initializer_list>

struct ChunkProperties {
  int type, handle_type, location_type, gpu;
  char rest[16];
};
struct ChunkAccess {
  int location_type, gpu, flags;
};

extern "C" {
hipError_t hipMallocManaged(void **, size_t, unsigned flags);
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipDeviceGetDefaultMemPool(void **, int gpu);
hipError_t hipMemPoolSetAttribute(void *pool, int attribute, void *value);
hipError_t hipMemPoolTrimTo(void *pool, size_t);
hipError_t hipMemGetInfo(size_t *free, size_t *total);
hipError_t hipMemAddressReserve(char **, size_t, size_t alignment, void *hint, uint64_t flags);
hipError_t hipMemCreate(void **chunk, size_t, const ChunkProperties *, uint64_t flags);
hipError_t hipMemMap(void *, size_t, size_t offset, void *chunk, uint64_t flags);
hipError_t hipMemSetAccess(void *, size_t, const ChunkAccess *, size_t count);
hipError_t hipMemUnmap(void *, size_t);
hipError_t hipMemsetD32Async(void *, int, size_t count, hipStream_t);
hipError_t hipMemcpy2D(void *to, size_t pitch, const void *from, size_t from_pitch, size_t width,
                       size_t rows, hipMemcpyKind);
hipError_t hipModuleLoad(void **module, const char *path);
hipError_t hipModuleLoadData(void **module, const void *image);
hipError_t hipModuleGetFunction(void **function, void *module, const char *name);
hipError_t hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, unsigned shared, hipStream_t, void **arguments, void **);
hipError_t hipModuleUnload(void *module);
}

constexpr size_t MiB = 1 << 20;

struct Words {
  uint64_t values[80];
};

extern "C" __global__ void store(uint64_t *to, uint64_t value) { *to = value; }
__global__ void store_last(uint64_t *to, Words words) { *to = words.values[79]; }

void failures() {
  void *buffer;
  size_t free, total;
  CHECK(hipMemGetInfo(&free, &total));
  for (size_t more = 1; more <= 20; more++)
    EXPECT(hipMalloc(&buffer, total + more)); // mark: more than there is
  CHECK(hipMalloc(&buffer, total / 3 * 2));
  EXPECT(hipMalloc(&buffer, total / 2)); // mark: more than is left
  SAY("total=%zu", total);
  hipGetLastError();
}

void registered() {
  void *host = aligned_alloc(4096, 8192), *device;
  CHECK(hipHostRegister(host, 8192, 0));
  CHECK(hipHostGetDevicePointer(&device, host, 0));
  SAY("host=%p\ndevice=%p\nordinary=%p", host, device, device_array<char>(100));
}

// What HIP allocates at its first launch might otherwise take an address that has been freed.
void launch_once() {
  LAUNCH(store, 1, 1, device_array<uint64_t>(1), 0);
  synchronize();
}

void managed() {
  launch_once();
  void *kept, *freed;
  CHECK(hipMallocManaged(&kept, 5000, 1));
  CHECK(hipMallocManaged(&freed, 3 * MiB, 1));
  CHECK(hipFree(freed)); // mark: free managed
  SAY("kept=%p\nfreed=%p", kept, freed);
}

void chunks() {
  char *base;
  CHECK(hipMemAddressReserve(&base, 64 * MiB, 0, nullptr, 0));
  for (char *place : {base, base + 2 * MiB}) {
    ChunkProperties properties = {1, 0, 1, 0};
    ChunkAccess access = {1, 0, 3};
    void *chunk;
    CHECK(hipMemCreate(&chunk, 2 * MiB, &properties, 0));
    CHECK(hipMemMap(place, 2 * MiB, 0, chunk, 0)); // mark: map
    CHECK(hipMemSetAccess(place, 2 * MiB, &access, 1));
  }
  CHECK(hipMemUnmap(base + 2 * MiB, 2 * MiB)); // mark: unmap
  SAY("kept=%p\nfreed=%p", base, base + 2 * MiB);
}

void modules(const char *path) {
  FILE *file = fopen(path, "rb");
  char *image = (char *)calloc(MiB, 1);
  EXPECT(file && fread(image, 1, MiB, file));
  void *from_file, *from_memory, *function;
  for (int round = 0; round < 32; round++) {
    CHECK(hipModuleLoadData(&from_memory, image));
    CHECK(hipModuleUnload(from_memory)); // mark: unload unused
  }
  CHECK(hipModuleLoad(&from_file, path));
  CHECK(hipModuleLoadData(&from_memory, image));
  uint64_t *to = device_array<uint64_t>(1), value = 0;
  void *arguments[] = {&to, &value};
  for (void *module : {from_file, from_memory}) {
    CHECK(hipModuleGetFunction(&function, module, "store"));
    CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 7, 1, 1, 0, nullptr, arguments, nullptr));
  }
  synchronize();
  // A module stays loaded until HIP's own thread has let go of its launches, which no call waits for.
  usleep(500000);
  CHECK(hipModuleUnload(from_file)); // mark: unload file
  CHECK(hipModuleUnload(from_memory)); // mark: unload memory
  memset(image, 0, MiB);
}

void transfers() {
  char *first = device_array<char>(8 * MiB), *second = device_array<char>(8 * MiB);
  char *host = (char *)calloc(8, MiB);
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipMemcpy(first, host, 100, hipMemcpyHostToDevice)); // mark: small
  CHECK(hipMemcpy(first + 8, host, 5 * MiB, hipMemcpyHostToDevice)); // mark: large
  CHECK(hipMemcpyAsync(second, first, 300, hipMemcpyDeviceToDevice, stream)); // mark: within
  CHECK(hipMemset(second + 1, 7, 400)); // mark: bytes
  CHECK(hipMemsetD32Async(second, 7, 500, stream)); // mark: words
  CHECK(hipMemcpy2D(first, 256, host, 16, 16, 3, hipMemcpyHostToDevice)); // mark: rows
  EXPECT(hipMemcpy(first, nullptr, 700, hipMemcpyHostToDevice));
  hipGetLastError();
  CHECK(hipMemcpy(host, second, 600, hipMemcpyDeviceToHost)); // mark: back
  SAY("first=%p\nsecond=%p\nhost=%p", first, second, host);
}

// Each launch has as many threads as its value says.
void arguments() {
  uint64_t *to = device_array<uint64_t>(1), result;
  for (unsigned value = 1; value <= 6; value++) {
    LAUNCH(store, 1, value, to, value);
    if (value <= 3) copy(&result, to, 1), synchronize();
  }
  Words words;
  for (uint64_t &value : words.values) value = 7;
  LAUNCH(store_last, 1, 7, to, words);
  SAY("to=%p", to);
}

void pool() {
  launch_once();
  void *pool, *kept, *trimmed, *freed, *captured;
  uint64_t threshold = UINT64_MAX;
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  CHECK(hipMemPoolSetAttribute(pool, 4, &threshold));
  CHECK(hipMallocAsync(&kept, 4 * MiB, stream)); // mark: first use
  SAY("first=%p", kept);
  CHECK(hipFreeAsync(kept, stream)); // mark: end of first use
  CHECK(hipMallocAsync(&kept, 4 * MiB - 8, stream)); // mark: kept
  CHECK(hipMallocAsync(&trimmed, 16 * MiB, stream)); // mark: trimmed
  CHECK(hipMallocAsync(&freed, 1000, stream)); // mark: freed
  CHECK(hipFreeAsync(trimmed, stream)); // mark: release trimmed
  CHECK(hipFree(freed)); // mark: release freed
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipMemPoolTrimTo(pool, 0));

  hipGraph_t graph;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync(&captured, 2000, stream));
  CHECK(hipFreeAsync(captured, stream));
  CHECK(hipStreamEndCapture(stream, &graph));
  SAY("kept=%p\ntrimmed=%p\nfreed=%p", kept, trimmed, freed);
}

int main(int, char **argv) {
  use_gpu(0);
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("failures")) failures();
  if (is("registered")) registered();
  if (is("managed")) managed();
  if (is("chunks")) chunks();
  if (is("modules")) modules(argv[2]);
  if (is("transfers")) transfers();
  if (is("arguments")) arguments();
  if (is("pool")) pool();
  LAUNCH(store, 1, 8, nullptr, 8);
  synchronize();
}
