// Faulty: a kernel uses memory or code that is gone, or never came. The argument names how.
#include "chunks.h"
#include "truth.h"

// As ROCm 6 has them.
extern "C" {
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipDeviceGetDefaultMemPool(void **, int gpu);
hipError_t hipMemPoolTrimTo(void *pool, size_t);
hipError_t hipModuleLoadData(void **module, const void *image);
hipError_t hipModuleGetFunction(void **function, void *module, const char *name);
hipError_t hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, unsigned shared, hipStream_t, void **arguments, void **);
hipError_t hipModuleUnload(void *module);
}

constexpr size_t MiB = 1 << 20;

// HIP keeps a buffer alive for a launch only if its pointer is an argument by itself, as the one
// member of a structure would be.
struct View {
  float *data;
  long unused = 0;
};

extern "C" __global__ void fill(View view, long first) {
  view.data[first + threadIdx.x] = 1; // mark: fill
}

void expect_fill(const char *cause, float *first) {
  expect("fill", "fill", "write", cause);
  for (unsigned thread = 0; thread < 64; thread++)
    guilty_at(thread, 64, (void *)((uintptr_t)first + 4 * thread));
  truth_is_told();
}

// Nobody looks at hipMalloc's result, and the second part of the workspace lies 4 MiB into it.
void failed_allocation(bool is_first_call) {
  if (!is_first_call) device_array<float>(64);
  char *workspace = nullptr;
  hipMalloc(&workspace, 1ul << 40); // mark: fail
  hipGetLastError();
  float *part = (float *)((uintptr_t)workspace + 4 * MiB);
  expect_fill("null_pointer", part);
  fill<<<1, 64>>>({part}, 0);
}

// The start of a freed workspace goes to a later and smaller buffer.
void reused_address() {
  float *workspace = nullptr, *later[200];
  auto covers = [&](float *buffer) { return buffer <= workspace && workspace < buffer + MiB; };
  int count = 0;
  for (int attempt = 0; attempt < 50; attempt++) {
    // Each round has its own, since a thread of the runtime may map something where it was.
    workspace = device_array<float>(16 * MiB);
    fill<<<1, 64>>>({workspace}, 0);
    CHECK(hipFree(workspace)); // mark: drop
    do later[count++] = device_array<float>(MiB);
    while (count < 40 && !covers(later[count - 1]));
    if (covers(later[count - 1])) break;
    // It fell between two of them. A smaller buffer shifts the next round.
    while (count) device_free(later[--count]);
    device_array<float>(MiB / 2);
  }
  EXPECT(count != 0);
  for (int index = 0; index < count - 1; index++) device_free(later[index]);
  expect_buffer(workspace);
  expect_fill("use_after_free", workspace + 4 * MiB);
  fill<<<1, 64>>>({workspace}, 4 * MiB);
}

// A pool that grows by chunks gives back its last one, which a tensor reaches into.
void unmapped_chunk() {
  const size_t size = 2 * MiB;
  char *pool;
  CHECK(hipMemAddressReserve(&pool, 1024 * MiB, 0, nullptr, 0));
  for (char *place = pool; place < pool + 2 * size; place += size) map_chunk(place, size);
  float *tensor = (float *)(pool + MiB);
  fill<<<1, 64>>>({tensor}, MiB / 2);
  synchronize();
  CHECK(hipMemUnmap(pool + size, size)); // mark: unmap
  expect_buffer(pool + size);
  expect_fill("use_after_free", tensor + MiB / 2);
  fill<<<1, 64>>>({tensor}, MiB / 2);
}

__global__ void fill_later(View view, volatile int *started, volatile int *may_go_on) {
  *started = 1;
  while (!*may_go_on) {
  }
  view.data[threadIdx.x] = 1; // mark: fill_later
}

// A pool's block is freed on one stream while a kernel on another runs. The pool keeps the memory
// until it is trimmed.
void freed_on_other_stream() {
  hipStream_t work, other;
  CHECK(hipStreamCreateWithFlags(&work, hipStreamNonBlocking));
  CHECK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
  volatile int *flags;
  CHECK(hipHostMalloc(&flags, 2 * sizeof(int)));
  flags[0] = flags[1] = 0;
  void *block, *pool;
  CHECK(hipMallocAsync(&block, 16 * MiB, other)); // mark: from_pool
  CHECK(hipStreamSynchronize(other));
  expect("fill_later", "fill_later", "write", "use_after_free");
  expect_buffer(block);
  for (unsigned thread = 0; thread < 64; thread++) guilty_at(thread, 64, (float *)block + thread);
  truth_is_told();
  fill_later<<<1, 64, 0, work>>>({(float *)block}, flags, flags + 1);
  while (!flags[0]) usleep(1000);
  CHECK(hipFreeAsync(block, other)); // mark: to_pool
  CHECK(hipStreamSynchronize(other));
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  CHECK(hipMemPoolTrimTo(pool, 0));
  flags[1] = 1;
}

// This program's kernels once more, as a cache of compiled kernels would load them.
void *own_module() {
  static char image[4 * MiB];
  FILE *file = fopen("/proc/self/exe", "rb");
  const size_t size = fread(image, 1, sizeof image, file);
  size_t at = 0;
  while (at < size && memcmp(image + at, "__CLANG_OFFLOAD", 15)) at += 4096;
  EXPECT(at < size);
  void *module;
  CHECK(hipModuleLoadData(&module, image + at));
  return module;
}

__global__ void warm_up() {}

// A graph outlives the module of one of its kernels.
void unloaded_module() {
  View view = {device_array<float>(64)};
  long first = 0;
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t replay;
  CHECK(hipStreamCreate(&stream));
  warm_up<<<1, 1, 0, stream>>>();
  void *module = own_module(), *function, *arguments[] = {&view, &first};
  CHECK(hipModuleGetFunction(&function, module, "fill"));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  warm_up<<<1, 1, 0, stream>>>();
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, arguments, nullptr));
  warm_up<<<1, 1, 0, stream>>>();
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(replay, stream));
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipModuleUnload(module));        // mark: unload
  CHECK(hipGraphLaunch(replay, stream)); // mark: replay
  CHECK(hipStreamSynchronize(stream));
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(failed_allocation, argc > 2);
  CASE(reused_address);
  CASE(unmapped_chunk);
  CASE(freed_on_other_stream);
  CASE(unloaded_module);
  synchronize();
}
