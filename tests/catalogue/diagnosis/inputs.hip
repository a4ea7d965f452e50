// Faulty: one bad value leads to a bad address. The argument names where the value comes from.
#include "truth.h"

constexpr long TABLE_SIZE = LONE_BYTES / sizeof(float);

// Indices from 100 to 355, but for the one of thread 77 of block 1.
constexpr unsigned COUNT = 256, BLOCK = 128, BAD = BLOCK + 77;

template <class Index> Index *indices_with(Index bad) {
  Index values[COUNT], *ids = device_array<Index>(COUNT);
  for (unsigned index = 0; index < COUNT; index++) values[index] = 100 + index;
  values[BAD] = bad;
  copy(ids, values, COUNT); // mark: upload
  SAY("input=%p", ids + BAD);
  return ids;
}

// Tells the truth of a read of the table at `index`.
float *table_read_at(long index, const char *kernel, const char *mark, unsigned thread = BAD) {
  float *table = device_array<float>(TABLE_SIZE);
  expect(kernel, mark, "read", index < 0 ? "underrun" : "overrun");
  expect_buffer(table);
  guilty_at(thread, BLOCK, table + index);
  truth_is_told();
  return table;
}

template <class Index> __global__ void look_up(float *out, const float *table, const Index *ids) {
  Index id = ids[GLOBAL_INDEX];  // mark: read_index
  out[GLOBAL_INDEX] = table[id]; // mark: look_up
}

template <class Index> void bad_index(const char *kernel, Index bad) {
  Index *ids = indices_with(bad);
  float *out = device_array<float>(COUNT), *table = table_read_at(bad, kernel, "look_up");
  LAUNCH(look_up<Index>, 2, BLOCK, out, table, ids);
}

void index_32() { bad_index<int>("void look_up<int>", 2000000000); }
void index_unsigned() { bad_index<unsigned>("void look_up<unsigned int>", 4000000000); }
void index_64() { bad_index<long>("void look_up<long>", 1l << 36); }
void negative_32() { bad_index<int>("void look_up<int>", -100); }
void negative_64() { bad_index<long>("void look_up<long>", -1); }

__global__ void choose(int *ids, int bad) {
  ids[GLOBAL_INDEX] = GLOBAL_INDEX == BAD ? bad : 0;
}

__global__ void clear(float *array) { array[GLOBAL_INDEX] = 0; }

// The indices are copied, then overwritten by a kernel. A later launch is given another buffer.
void index_from_kernel() {
  int *ids = indices_with(0);
  float *out = device_array<float>(COUNT);
  float *table = table_read_at(2000000000, "void look_up<int>", "look_up");
  LAUNCH(choose, 2, BLOCK, ids, 2000000000); // mark: choose
  LAUNCH(clear, 2, BLOCK, out);
  LAUNCH(look_up<int>, 2, BLOCK, out, table, ids);
}

// Each thread uses the index that a thread of another wave has staged.
__global__ void look_up_reversed(float *out, const float *table, const int *ids) {
  __shared__ int staged[BLOCK];
  staged[threadIdx.x] = ids[GLOBAL_INDEX]; // mark: stage
  __syncthreads();
  int id = staged[BLOCK - 1 - threadIdx.x];
  out[GLOBAL_INDEX] = table[id]; // mark: through_lds
}

void through_lds() {
  int *ids = indices_with(2000000000);
  float *out = device_array<float>(COUNT);
  float *table = table_read_at(2000000000, "look_up_reversed", "through_lds", 2 * BLOCK - 1 - 77);
  LAUNCH(look_up_reversed, 2, BLOCK, out, table, ids);
}

// Each thread marks its entry as taken before it uses it.
__global__ void consume(float *out, const volatile float *table, volatile int *ids) {
  int id = ids[GLOBAL_INDEX]; // mark: take
  ids[GLOBAL_INDEX] = 7;
  out[GLOBAL_INDEX] = table[id] + id; // mark: overwritten
}

void overwritten() {
  int *ids = indices_with(2000000000);
  float *out = device_array<float>(COUNT);
  float *table = table_read_at(2000000000, "consume", "overwritten");
  LAUNCH(consume, 2, BLOCK, out, table, ids);
}

__global__ void look_up_row(float *out, const float *table, const unsigned *ids, unsigned width) {
  unsigned row = ids[GLOBAL_INDEX] / width;
  out[GLOBAL_INDEX] = table[row]; // mark: divided
}

// The GPU divides by way of an approximate reciprocal.
void divided() {
  unsigned *ids = indices_with(4000000000u);
  float *out = device_array<float>(COUNT);
  float *table = table_read_at(4000000000u / 7, "look_up_row", "divided");
  LAUNCH(look_up_row, 2, BLOCK, out, table, ids, 7);
}

__global__ void read_layer(float *out, const float *table, long layer, int unrelated) {
  if (GLOBAL_INDEX == BAD) *out = table[layer * 1024 + threadIdx.x] * unrelated; // mark: scalar
}

void scalar_argument() {
  float *out = device_array<float>(1);
  float *table = table_read_at(5000000l * 1024 + 77, "read_layer", "scalar");
  LAUNCH(read_layer, 2, BLOCK, out, table, 5000000, 12345);
}

__global__ void sum_rows(float *out, const float *table, const int *starts) {
  int begin = starts[threadIdx.x], end = starts[threadIdx.x + 1];
  float sum = 0;
#pragma nounroll
  for (int at = begin; at < end; at++) sum += table[at]; // mark: loaded_bound
  out[threadIdx.x] = sum;
}

// The last row of a sparse matrix ends beyond its values.
void loaded_bound() {
  int starts[65];
  for (int row = 0; row < 64; row++) starts[row] = TABLE_SIZE - 4 * (64 - row);
  starts[64] = TABLE_SIZE + 1;
  float *out = device_array<float>(64);
  int *on_gpu = uploaded(starts);
  float *table = table_read_at(TABLE_SIZE, "sum_rows", "loaded_bound", 63);
  LAUNCH(sum_rows, 1, 64, out, table, on_gpu);
}

__global__ void scale_batch(float *const *batch) {
  float *matrix = batch[blockIdx.x]; // mark: read_pointer
  matrix[threadIdx.x] = 1;           // mark: loaded_null
}

void loaded_null() {
  float *matrix = device_array<float>(64);
  float **batch = uploaded<float *>({matrix, matrix, nullptr, matrix});
  SAY("input=%p", batch + 2);
  expect("scale_batch", "loaded_null", "write", "null_pointer");
  for (unsigned index = 0; index < 64; index++) guilty_at(128 + index, 64, (void *)(4ul * index));
  truth_is_told();
  LAUNCH(scale_batch, 4, 64, batch);
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(index_32);
  CASE(index_unsigned);
  CASE(index_64);
  CASE(negative_32);
  CASE(negative_64);
  CASE(index_from_kernel);
  CASE(through_lds);
  CASE(overwritten);
  CASE(divided);
  CASE(scalar_argument);
  CASE(loaded_bound);
  CASE(loaded_null);
  synchronize();
}
