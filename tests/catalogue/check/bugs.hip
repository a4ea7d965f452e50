// Bugs that do not fault. The argument names the case, and a mark its line.
#include "check_cases.h"

__global__ void inclusive(float *out, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index <= count) out[index] = 1; // mark: one_too_many
}
void one_too_many() { LAUNCH(inclusive, 4, 256, device_array<float>(1000), 1000); }

__global__ void unguarded(char *out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = 1; // mark: one_byte
}
void one_byte() { LAUNCH(unguarded, 3, 64, device_array<char>(191)); }

__global__ void stencil(float *out, const float *in, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = in[index - 1]; // mark: before_start
}
void before_start() { LAUNCH(stencil, 2, 128, device_array<float>(200), device_array<float>(200), 200); }

__global__ void matrix(float *out, int rows, int columns) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column < columns) out[row * columns + column] = 1; // mark: ragged
}
void ragged() { LAUNCH(matrix, dim3(3, 3), dim3(16, 16), device_array<float>(37 * 40), 37, 40); }

__global__ void strided(int *out, long count) {
  long step = (long)gridDim.x * blockDim.x;
  for (long index = blockIdx.x * blockDim.x + threadIdx.x; index <= count; index += step)
    out[index] = 1; // mark: late_turn
}
void late_turn() { LAUNCH(strided, 7, 64, device_array<int>(100001), 100001); }

__global__ void odd_block(int *out, int rogue) {
  int shift = blockIdx.x == rogue && threadIdx.x == 9 ? 1000 : 0;
  out[threadIdx.x + shift] = 1; // mark: middle_block
}
void middle_block() { LAUNCH(odd_block, 500, 64, device_array<int>(64), 333); }

__global__ void transposed(float *out, int rows, int columns) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= rows * columns) return;
  out[index % columns * columns + index / columns] = 1; // mark: divided
}
void divided() { LAUNCH(transposed, 3, 256, device_array<float>(20 * 30), 20, 30); }

__global__ void triangle(float *out, const float *packed, int size) {
  int row = threadIdx.x;
  float sum = 0;
  for (int column = 0; column <= row + 1; column++)
    sum += packed[row * (row + 1) / 2 + column]; // mark: triangular
  out[row] = sum;
}
void triangular() { LAUNCH(triangle, 1, 40, device_array<float>(40), device_array<float>(820), 40); }

__global__ void reduce(float *out) {
  __shared__ float sums[128];
  sums[threadIdx.x] = out[threadIdx.x];
  for (int half = blockDim.x; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half]; // mark: static_shared
  }
  out[threadIdx.x] = sums[0];
}
void static_shared() { LAUNCH(reduce, 2, 128, device_array<float>(128)); }

__global__ void stage(float *out) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = out[threadIdx.x]; // mark: dynamic_shared
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
void dynamic_shared() { stage<<<2, 64, 63 * sizeof(float)>>>(device_array<float>(64)); }

__global__ void count_up(int *out) {
  __shared__ int bins[50];
  atomicAdd(&bins[threadIdx.x], 1); // mark: shared_atomic
  __syncthreads();
  out[threadIdx.x] = bins[0];
}
void shared_atomic() { LAUNCH(count_up, 1, 64, device_array<int>(64)); }

__device__ int histogram[60], after_histogram[60];
__global__ void fill_histogram() {
  histogram[threadIdx.x] = after_histogram[0]; // mark: variable
}
void variable() { LAUNCH(fill_histogram, 1, 64); }

__device__ __attribute__((noinline)) void put(int *to, int index) {
  to[index] = 1; // mark: in_call
}
__global__ void caller(int *out) { put(out, threadIdx.x + 1); }
void in_call() { LAUNCH(caller, 1, 64, device_array<int>(64)); }

// The compiler has one lane add for the whole wave.
__global__ void tally(int *totals, int count) {
  if (threadIdx.x < count) atomicAdd(&totals[blockIdx.x], 1); // mark: wave_atomic
}
void wave_atomic() { LAUNCH(tally, 3, 64, device_array<int>(2), 50); }

__global__ void aligning(float *out) {
  auto *start = (float *)(((size_t)(out + 1) + 63) & ~(size_t)63);
  start[threadIdx.x] = 1; // mark: rounded_up
}
void rounded_up() { LAUNCH(aligning, 1, 64, device_array<float>(79)); }

__global__ void backwards(float *end, int count) {
  if (threadIdx.x < count) end[-1 - (int)threadIdx.x] = 1; // mark: from_end
}
void from_end() {
  device_array<float>(1024);
  device_free(device_array<float>(60));
  LAUNCH(backwards, 1, 64, device_array<float>(50) + 50, 51);
}

__global__ void stepping(float *shifted, int step) {
  shifted[step * (int)threadIdx.x] = 1; // mark: stepping
}
float *between_two() {
  float *before = device_array<float>(1024), *middle = device_array<float>(1024);
  EXPECT(middle == before + 1024 && device_array<float>(1024) == middle + 1024);
  return middle;
}
void end_itself() { LAUNCH(stepping, 1, 64, between_two() + 1024, -1); }
void element_zero() { LAUNCH(stepping, 1, 64, between_two() - 1, 1); }
void tail() { LAUNCH(stepping, 1, 64, between_two() + 1021, 1); }
void end_alone() { LAUNCH(stepping, 1, 1, device_array<float>(1000) + 1000, 0); }

struct Views {
  int count;
  const float *in;
  float *out;
};
__global__ void through_views(Views views) {
  if (threadIdx.x < views.count) views.out[threadIdx.x] = 1; // mark: in_structure
}
void in_structure() { LAUNCH(through_views, 1, 64, (Views{51, device_array<float>(64), device_array<float>(50)})); }

__global__ void plain(int *out) {
  out[threadIdx.x] = 1; // mark: plain
}
void freed() {
  int *kept = device_array<int>(64), *gone = device_array<int>(64);
  LAUNCH(plain, 1, 64, kept);
  device_free(gone);
  LAUNCH(plain, 1, 64, gone);
}
void null() { LAUNCH(plain, 1, 64, nullptr); }
void host() { LAUNCH(plain, 1, 64, (int *)malloc(256)); }

void next_block() {
  int *arena = device_array<int>(1024);
  rocr_debug_declare_block(arena, 200, "first");
  rocr_debug_declare_block(arena + 50, 400, "second");
  LAUNCH(plain, 1, 64, arena);
}

__global__ void at_index(int *out, int index) {
  out[index] = 1; // mark: at_index
}
void only_in_arena(int index) {
  int *block = device_array<int>(4096) + 1024;
  rocr_debug_declare_block(block, 400, "alone");
  LAUNCH(at_index, 1, 1, block, index);
}
void just_past_block() { only_in_arena(100); }
void far_past_block() { only_in_arena(3000); }

__global__ void from_index_one(int *shifted) {
  shifted[threadIdx.x + 1] = 1; // mark: block_from_one
}
void block_from_one() {
  int *block = device_array<int>(4096) + 1024;
  rocr_debug_declare_block(block - 50, 200, "before");
  rocr_debug_declare_block(block, 200, "after");
  LAUNCH(from_index_one, 1, 51, block - 1);
}

void released_block() {
  int *arena = device_array<int>(1024);
  rocr_debug_declare_block(arena, 256, "first");
  LAUNCH(plain, 1, 64, arena);
  rocr_debug_release_block(arena);
  LAUNCH(plain, 1, 64, arena);
}

__global__ void by_rows(char *out, int width) {
  out[(int)blockIdx.x * width] = 1; // mark: wrapped
}
void wrapped() { LAUNCH(by_rows, 9, 1, device_array<char>(9ul << 28), 1 << 28); }

__global__ void gather(float *out, const float *table, const int *ids) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = table[ids[index]]; // mark: bad_index
}
__global__ void spoil(int *ids, int at, int value) { ids[at] = value; }
void bad_index() {
  int *ids = uploaded(1024, [](int index) { return index % 100; });
  float *out = device_array<float>(1024), *table = device_array<float>(100);
  LAUNCH(gather, 4, 256, out, table, ids);
  LAUNCH(spoil, 1, 1, ids, 777, 100);
  LAUNCH(gather, 4, 256, out, table, ids);
}

__global__ void batched(float **each, int count) {
  if (threadIdx.x < count) each[blockIdx.x][threadIdx.x] = 1; // mark: listed
}
void listed() { LAUNCH(batched, 100, 64, uploaded(100, [](int at) { return device_array<float>(at == 57 ? 49 : 50); }), 50); }

__global__ void sparse(float *out, const float *values, const int *starts) {
  float sum = 0;
  for (int at = starts[threadIdx.x]; at < starts[threadIdx.x + 1]; at++)
    sum += values[at]; // mark: rows_by_table
  out[threadIdx.x] = sum;
}
void rows_by_table() {
  int *starts = uploaded(257, [](int row) { return 3 * row; });
  LAUNCH(sparse, 1, 256, device_array<float>(256), device_array<float>(767), starts);
}

void repeated() {
  float *out = device_array<float>(1000);
  for (int turn = 0; turn < 50; turn++) LAUNCH(inclusive, 4, 256, out, turn % 2 ? 999 : 1000);
}

// Only the last of the launches is bad, and it is like the others in all but one thing.
__global__ void scaled(float *out, int count, float factor) {
  if (threadIdx.x < count) out[blockIdx.x * count + threadIdx.x] *= factor; // mark: scaled
}
void like_launches(int blocks, int count, int size, int offset) {
  for (int turn = 0; turn < 20; turn++) {
    LAUNCH(scaled, 2, 64, device_array<float>(100), 50, turn);
    usleep(turn ? 0 : 500000);
  }
  LAUNCH(scaled, blocks, 64, device_array<float>(size) + offset, count, 1);
}
void other_grid() { like_launches(3, 50, 100, 0); }
void other_scalar() { like_launches(2, 51, 100, 0); }
void other_size() { like_launches(2, 50, 99, 0); }
void other_offset() { like_launches(2, 50, 100, 64); }

void wait_for_verdict() { synchronize(), usleep(500000); }

// The pointer lies in no buffer, and is the same both times.
__global__ void from_one(float *shifted) { shifted[threadIdx.x + 1] = 1; }
void other_shifted_size() {
  for (int count : {64, 63}) {
    float *out = device_array<float>(count);
    LAUNCH(from_one, 1, 64, out - 1);
    wait_for_verdict();
    device_free(out);
  }
}

__global__ void by_order(float *out, float *other) { out[threadIdx.x + (out > other)] = 1; }
void other_order() {
  float *a = device_array<float>(64), *b = device_array<float>(64);
  LAUNCH(by_order, 1, 64, a < b ? a : b, a < b ? b : a);
  wait_for_verdict();
  LAUNCH(by_order, 1, 64, a < b ? b : a, a < b ? a : b);
}

struct __attribute__((packed)) Packed {
  int count;
  float *out;
};
__global__ void through_packed(Packed packed) {
  if (threadIdx.x < packed.count) packed.out[threadIdx.x] = 1;
}
void other_packed_size() {
  for (int count : {50, 49}) {
    float *out = device_array<float>(count);
    LAUNCH(through_packed, 1, 64, (Packed{50, out}));
    wait_for_verdict();
    device_free(out);
  }
}

// It is not run: the simulator would take hours.
void huge() { LAUNCH(strided, 10000000, 64, device_array<int>(2000000123), 2000000123); }

void in_graph() {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t executable;
  float *out = device_array<float>(1000);
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  inclusive<<<4, 256, 0, stream>>>(out, 999);
  inclusive<<<4, 256, 0, stream>>>(out, 1000);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(executable, stream));
}

void then_fault() {
  one_too_many();
  null();
  await_fault();
}

void failing() {
  one_too_many();
  exit(7);
}

// The parent sees this as success.
void status_256() {
  one_too_many();
  exit(256);
}

int main(int argc, char **argv) {
  run_case(argc, argv,
           {CASE(one_too_many), CASE(one_byte), CASE(before_start), CASE(ragged), CASE(late_turn),
            CASE(middle_block), CASE(divided), CASE(triangular), CASE(static_shared),
            CASE(dynamic_shared), CASE(shared_atomic), CASE(variable), CASE(in_call),
            CASE(in_structure), CASE(freed), CASE(null), CASE(host), CASE(next_block),
            CASE(just_past_block), CASE(far_past_block), CASE(block_from_one),
            CASE(released_block), CASE(wrapped), CASE(bad_index), CASE(listed), CASE(rows_by_table),
            CASE(repeated), CASE(other_grid), CASE(other_scalar), CASE(other_size),
            CASE(other_offset), CASE(huge), CASE(in_graph), CASE(then_fault), CASE(failing),
            CASE(wave_atomic), CASE(rounded_up), CASE(from_end), CASE(other_shifted_size),
            CASE(other_order), CASE(other_packed_size), CASE(status_256), CASE(end_itself),
            CASE(element_zero), CASE(end_alone), CASE(tail)});
}
