// Faulty: bugs whose address lies near something innocent, or that are no plain overrun. The
// argument names one.
#include "truth.h"

constexpr size_t MiB = 1 << 20;

// The runtime carves small buffers from blocks of this size, and a kernel faults only beyond one.
constexpr size_t BLOCK_BYTES = 2 * MiB;

__global__ void total(const double *in, double *out, long n) {
  double sum = 0;
  for (long i = threadIdx.x; i < n; i += 256) sum += in[i]; // mark: reduction
  out[threadIdx.x] = sum;
}

// The loop crosses `out` on its way to the end of the block.
void reduction() {
  double *in = device_array<double>(1000), *out = device_array<double>(256);
  expect("total", "reduction", "read", "overrun");
  expect_buffer(in);
  guilty_somewhere(0, 256, 256);
  truth_is_told();
  LAUNCH(total, 1, 256, in, out, 1 << 28);
}

// Rows and columns count from 1, as in Fortran, so `origin` lies before the data.
struct Matrix {
  double *origin;
  long rows;
};

__global__ void set_border(Matrix field, const double *profile, long columns) {
  long row = threadIdx.x + 1;
  for (long column = columns - 2; column <= columns + 1; column++)
    field.origin[row + column * field.rows] = profile[row]; // mark: one_based_array
}

void one_based_array() {
  const long rows = 64, columns = (BLOCK_BYTES - 4096) / sizeof(double) / rows;
  double *profile = device_array<double>(512), *data = array_before_a_hole<double>(rows * columns);
  expect("set_border", "one_based_array", "write", "overrun");
  expect_buffer(data);
  for (long row = 0; row < rows; row++) guilty_at(row, rows, data + rows * columns + row);
  truth_is_told();
  LAUNCH(set_border, 1, rows, Matrix{data - 1 - rows, rows}, profile, columns);
}

__global__ void spread(double *to, const double *from, long first) {
  long i = first + GLOBAL_INDEX;
  to[4 * i] = from[i - first]; // mark: array_section
}

// For `map(to[first:count])`, OpenMP gives a kernel the copy's address less `first`. That lies in
// the buffer before it.
void array_section() {
  const long count = 1 << 16, first = count / 2;
  double *from = device_array<double>(count), *section = array_before_a_hole<double>(count);
  expect("spread", "array_section", "write", "overrun");
  expect_buffer(section);
  guilty_somewhere(0, count / 2, 256);
  truth_is_told();
  LAUNCH(spread, count / 2 / 256, 256, section - first, from, first);
}

struct Experts {
  const unsigned char *weights;
  long bytes_each;
};

__global__ void apply_expert(Experts experts, const long *chosen, float *out) {
  const unsigned char *weights = experts.weights + chosen[blockIdx.x] * experts.bytes_each;
  float sum = 0;
  for (long k = threadIdx.x; k < 1024; k += blockDim.x) sum += weights[k]; // mark: expert_minus_one
  out[GLOBAL_INDEX] = sum;
}

// The buffer is so large that the address, plus 4 GiB, lies in it. But no sum has 32 bits.
void expert_minus_one() {
  const long bytes_each = 28 * MiB, *chosen = uploaded<long>({3, 150, -1, 7});
  float *out = device_array<float>(256);
  Experts experts = {device_array<unsigned char>(160 * bytes_each), bytes_each};
  expect("apply_expert", "expert_minus_one", "read", "underrun");
  expect_buffer(experts.weights);
  for (int k = 0; k < 1024; k++) guilty_at(128 + k % 64, 64, experts.weights - bytes_each + k);
  truth_is_told();
  LAUNCH(apply_expert, 4, 64, experts, chosen, out);
}

__device__ float partial_sums[1024];

__global__ void keep_partial(const float *in, long first_block) {
  float value = in[threadIdx.x];
  if (threadIdx.x == 0) partial_sums[first_block + blockIdx.x] = value; // mark: device_variable
}

void device_variable() {
  expect("keep_partial", "device_variable", "write", "overrun");
  SAY("variable=partial_sums");
  guilty_somewhere(0, 1, 64);
  truth_is_told();
  LAUNCH(keep_partial, 1, 64, device_array<float>(64), 300000);
}

__global__ void count_own(const int *bins, int *out, int each) {
  int counts[200] = {};
  for (int k = 0; k < each; k++) counts[bins[threadIdx.x * each + k]]++; // mark: own_array
  out[threadIdx.x] = counts[bins[0]];
}

void own_array() {
  int bins[64 * 4] = {};
  bins[17 * 4 + 2] = 3000000;
  expect("count_own", "own_array", "read", "overrun");
  guilty_somewhere(17, 1, 64);
  truth_is_told();
  LAUNCH(count_own, 1, 64, uploaded(bins), device_array<int>(64), 4);
}

struct Counters {
  int *bins;
  unsigned long *total;
};

__global__ void tally(Counters counters, const unsigned *values, unsigned bins) {
  unsigned value = values[threadIdx.x];
  atomicAdd(counters.bins + value % bins, 1);
  if (threadIdx.x == 11) atomicAdd(counters.total, value + 1ul); // mark: misaligned_counter
}

void misaligned_counter() {
  int *workspace = device_array<int>(1024);
  Counters counters = {workspace, (unsigned long *)(workspace + 33)};
  expect("tally", "misaligned_counter", "atomic", "misaligned");
  expect_buffer(workspace);
  guilty_at(11, 64, counters.total);
  truth_is_told();
  LAUNCH(tally, 1, 64, counters, device_array<unsigned>(64), 33);
}

struct Quantised {
  const signed char *values;
  const float *scales;
  int rows, groups;
};

__global__ void dequantise(float *out, Quantised q) {
  int row = GLOBAL_INDEX;
  float sum = 0;
  for (int at = row * q.groups; at < (row + 1) * q.groups; at++) {
    float scale = q.scales[at]; // mark: padded_scales
    sum += scale * q.values[at];
  }
  if (row < q.rows) out[row] = sum;
}

// All three arrays are parts of one buffer, which the scales end.
void padded_scales() {
  const int rows = 95, groups = 16;
  char *segment = array_before_a_hole<char>(LONE_BYTES);
  float *end = (float *)(segment + LONE_BYTES);
  Quantised q = {(signed char *)segment, end - rows * groups, rows, groups};
  expect("dequantise", "padded_scales", "read", "overrun");
  expect_buffer(segment);
  for (int group = 0; group < groups; group++) guilty_at(rows, 32, end + group);
  truth_is_told();
  LAUNCH(dequantise, 3, 32, (float *)(segment + 65536), q);
}

__global__ void weigh(float *out, const float *in, const float *weights, int rounds) {
  float sum = in[threadIdx.x];
  for (int round = 0; round < rounds; round++)
    sum = sum * sum + weights[threadIdx.x]; // mark: hoisted_load
  out[threadIdx.x] = sum;
}

// The compiler moves the load out of its loop, and records no line for it.
void hoisted_load() {
  expect("weigh", "hoisted_load", "read", "null_pointer");
  for (unsigned index = 0; index < 64; index++) guilty_at(index, 64, (void *)(4ul * index));
  truth_is_told();
  LAUNCH(weigh, 1, 64, device_array<float>(64), device_array<float>(64), nullptr, 100);
}

// In its second turn, thread 5 adds `extra` to an index that is computed in some ordinary way.
#define IDIOM(name, index, value)                                                                  \
  __global__ void name##_kernel(int *out, const int *in, long width, unsigned n, long extra) {     \
    __shared__ int tile[64];                                                                       \
    tile[threadIdx.x] = threadIdx.x;                                                               \
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)                                         \
      out[i] = in[(index) + (i == 69 ? extra : 0)] + (value);                                      \
  }                                                                                                \
  void name() {                                                                                    \
    const long width = 7, extra = 1l << 28;                                                        \
    int *out = device_array<int>(1024), *in = device_array<int>(1024), tile[64] = {};              \
    const unsigned i = 69;                                                                         \
    tile[5] = 5;                                                                                   \
    expect(#name "_kernel", #name, "read", "overrun");                                             \
    expect_buffer(in);                                                                             \
    guilty_at(5, 64, in + (index) + extra);                                                        \
    truth_is_told();                                                                               \
    LAUNCH(name##_kernel, 1, 64, out, in, width, 256, extra);                                      \
  }

IDIOM(divided_32, i / (unsigned)width, 0)                       // mark: divided_32
IDIOM(divided_16, (unsigned short)i / (unsigned short)width, 0) // mark: divided_16
IDIOM(divided_64, (i + (1l << 32)) % width, 0)                  // mark: divided_64
IDIOM(floored, (int)__builtin_floorf(i * 0.37f + width), 0)     // mark: floored
IDIOM(staged, ((volatile int *)tile)[i & 63], 0)                // mark: staged
IDIOM(beside_division, i, (unsigned short)i / (unsigned short)width) // mark: beside_division

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(reduction);
  CASE(one_based_array);
  CASE(array_section);
  CASE(expert_minus_one);
  CASE(device_variable);
  CASE(own_array);
  CASE(misaligned_counter);
  CASE(padded_scales);
  CASE(hoisted_load);
  CASE(divided_32);
  CASE(divided_16);
  CASE(divided_64);
  CASE(floored);
  CASE(staged);
  CASE(beside_division);
  synchronize();
}
