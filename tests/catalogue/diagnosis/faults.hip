// Faulty: bugs as HIP programs really have them. The argument names one.
#include "truth.h"

__global__ void write_page(char *pool, const int *table, int page_bytes) {
  int offset = (unsigned)table[blockIdx.x] * page_bytes;
  (pool + offset)[threadIdx.x] = 1; // mark: index_wrap
}

void index_wrap() {
  const int page_bytes = 1 << 16, pages[] = {3, 17, 40000, 9};
  char *pool = device_array<char>(3ul << 30);
  int *table = device_array<int>(4);
  copy(table, pages, 4);
  expect("write_page", "index_wrap", "write", "index_wrap");
  expect_buffer(pool);
  for (unsigned thread = 0; thread < 96; thread++)
    guilty_at(2 * 96 + thread, 96, pool + (int)(40000u * page_bytes) + thread);
  truth_is_told();
  write_page<<<4, 96>>>(pool, table, page_bytes);
}

__global__ void sum_tiles(const float *matrix, float *sums, int first_row, int columns) {
  int row = first_row + blockIdx.y * blockDim.y + threadIdx.y;
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  float value = matrix[row * columns + column]; // mark: ragged_tile
  sums[column] = value;
}

void ragged_tile() {
  const int columns = 32, rows = LONE_BYTES / sizeof(float) / columns, first_row = rows - 21;
  float *matrix = array_before_a_hole<float>(rows * columns), *sums = device_array<float>(columns);
  expect("sum_tiles", "ragged_tile", "read", "overrun");
  expect_buffer(matrix);
  for (int y = 5; y < 8; y++)
    for (int x = 0; x < columns; x++)
      guilty(dim3(x / 16, 2, 0), dim3(x % 16, y, 0), matrix + (first_row + 16 + y) * columns + x);
  truth_is_told();
  sum_tiles<<<dim3(2, 3), dim3(16, 8)>>>(matrix, sums, first_row, columns);
}

struct Workspace {
  long capacity;
  float *data;
};

__global__ void append(Workspace workspace, long slot) {
  if (threadIdx.x == 9) workspace.data[slot] = 1; // mark: stale_graph
}

__attribute__((noinline)) void grow(Workspace &workspace, long capacity) {
  float *old = workspace.data;
  CHECK(hipMalloc((void **)&workspace.data, capacity * sizeof(float))); // mark: allocate
  if (old) CHECK(hipFree(old));                                         // mark: free
  workspace.capacity = capacity;
}

void stale_graph() {
  Workspace workspace = {};
  grow(workspace, 1 << 22);
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t replay;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  append<<<1, 64, 0, stream>>>(workspace, 1 << 20);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(replay, stream));
  CHECK(hipStreamSynchronize(stream));
  expect("append", "stale_graph", "write", "use_after_free");
  expect_buffer(workspace.data);
  guilty_at(9, 64, workspace.data + (1 << 20));
  truth_is_told();
  grow(workspace, 1 << 23);
  CHECK(hipGraphLaunch(replay, stream)); // mark: replay
  CHECK(hipStreamSynchronize(stream));
}

__global__ void scale(const float *in, float *out, float factor) {
  float value = in[GLOBAL_INDEX]; // mark: scale
  out[GLOBAL_INDEX] = value * factor;
}

void scale_unreachable(const float *in, const char *cause) {
  float *out = device_array<float>(256);
  expect("scale", "scale", "read", cause);
  for (unsigned index = 0; index < 256; index++) guilty_at(index, 128, in + index);
  truth_is_told();
  scale<<<2, 128>>>(in, out, 0.5f);
}

void other_gpu() {
  use_gpu(1);
  float *remote = device_array<float>(256);
  use_gpu(0);
  expect_buffer(remote);
  scale_unreachable(remote, "other_gpu");
}

void host_memory() { scale_unreachable((float *)calloc(256, sizeof(float)), "host_memory"); }

__global__ void blend(float *out, const float *a, const float *b, const float *c, const float *d,
                      const float *e, const float *bias, const float *g, const float *h) {
  unsigned i = GLOBAL_INDEX;
  float sum = a[i] + b[i] + c[i] + d[i] + e[i];
  sum += bias[i]; // mark: null_argument
  out[i] = sum + g[i] + h[i];
}

void null_argument() {
  float *in[9];
  for (float *&array : in) array = device_array<float>(128);
  in[6] = nullptr;
  expect("blend", "null_argument", "read", "null_pointer");
  for (unsigned index = 0; index < 128; index++) guilty_at(index, 64, (void *)(4ul * index));
  truth_is_told();
  blend<<<2, 64>>>(in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8]);
}

// Which stack access faults first is the compiler's choice, so the truth is the whole function.
// clang-format off
__device__ __attribute__((noinline)) int descend(int depth) { volatile int frame[256]; frame[depth & 255] = depth; return depth == 0 ? 0 : descend(depth - 1) + frame[depth & 255]; } // mark: recursion
// clang-format on

__global__ void search(int *out, int depth) {
  if (blockIdx.x == 1 && threadIdx.x == 5) *out = descend(depth); // mark: first_call
}

void recursion() {
  expect("search", "recursion", "write", "stack_overflow");
  guilty_somewhere(64 + 5, 1, 64);
  truth_is_told();
  search<<<2, 64>>>(device_array<int>(1), 1 << 24);
}

__global__ void stamp_then_sum(int *stamps, const int *in, int *out) {
  unsigned i = GLOBAL_INDEX;
  stamps[i] = 1; // mark: store_then_loads
  int sum = in[i];
  sum += in[i + 64] * in[i + 128];
  out[i] = sum;
}

// With a second argument, that many blocks.
void store_then_loads(unsigned blocks) {
  const unsigned count = blocks * 256;
  int *in = device_array<int>(count + 128), *out = device_array<int>(count);
  int *stamps = device_array<int>(4 * LONE_BYTES);
  expect("stamp_then_sum", "store_then_loads", "write", "use_after_free");
  expect_buffer(stamps);
  for (unsigned index = 0; index < count; index++) guilty_at(index, 256, stamps + index);
  truth_is_told();
  // The first launch allocates, and could fill the hole.
  stamp_then_sum<<<1, 64>>>(stamps, in, out);
  device_free(stamps);
  stamp_then_sum<<<blocks, 256>>>(stamps, in, out);
}

template <class T> __global__ void fill(T *array, long first, T value) {
  array[first + threadIdx.x] = value; // mark: fill
}

void template_sites() {
  const long count = LONE_BYTES / sizeof(double);
  double *wide = device_array<double>(count);
  short *narrow = device_array<short>(64);
  expect("void fill<double>", "fill", "write", "underrun");
  expect_buffer(wide);
  for (long index = 0; index < 3; index++) guilty_at(index, 32, wide - 3 + index);
  truth_is_told();
  fill<double><<<1, 32>>>(wide, 0, 1);
  fill<short><<<1, 32>>>(narrow, 0, 2);
  fill<double><<<1, 32>>>(wide, -3, 3); // mark: guilty_site
  fill<double><<<1, 32>>>(wide, 64, 4);
}

__global__ void keep_busy(volatile int *started, int *counter) {
  *started = 1;
  while (*started) atomicAdd(counter, 1);
}

__global__ void count_words(int *bins, const int *words) {
  int bin = words[GLOBAL_INDEX];
  atomicAdd(bins + bin, 1); // mark: two_queues
}

void two_queues() {
  const int count = LONE_BYTES / sizeof(int);
  int *bins = device_array<int>(count), *words = device_array<int>(256), host_words[256] = {};
  host_words[201] = count + 77;
  copy(words, host_words, 256);
  int *started;
  CHECK(hipHostMalloc(&started, sizeof(int)));
  *started = 0;
  hipStream_t streams[2];
  for (hipStream_t &stream : streams) CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  expect("count_words", "two_queues", "atomic", "overrun");
  expect_buffer(bins);
  guilty_at(201, 128, bins + count + 77);
  truth_is_told();
  keep_busy<<<2, 64, 0, streams[0]>>>(started, device_array<int>(1));
  while (!__atomic_load_n(started, __ATOMIC_ACQUIRE)) usleep(1000);
  count_words<<<2, 128, 0, streams[1]>>>(bins, words);
}

__device__ __forceinline__ void accelerate() {
  UNDEFINED_INSTRUCTION(); // mark: undefined_opcode
}

__device__ __attribute__((noinline)) void step(int *out) {
  if (threadIdx.x == 3 && threadIdx.y == 2 && threadIdx.z == 4) accelerate(); // mark: inlined_call
  *out = 1;
}

__global__ void simulate(int *out) {
  if (blockIdx.y == 1 && blockIdx.z == 2) step(out); // mark: real_call
  out[1] = 1;
}

void undefined_opcode() {
  expect("simulate", "undefined_opcode");
  guilty(dim3(0, 1, 2), dim3(3, 2, 4));
  truth_is_told();
  simulate<<<dim3(1, 2, 3), dim3(5, 3, 7)>>>(device_array<int>(2));
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(index_wrap);
  CASE(ragged_tile);
  CASE(stale_graph);
  CASE(other_gpu);
  CASE(host_memory);
  CASE(null_argument);
  CASE(recursion);
  CASE(store_then_loads, argc > 2 ? atoi(argv[2]) : 40);
  CASE(template_sites);
  CASE(two_queues);
  CASE(undefined_opcode);
  synchronize();
}
