// Times launches under --check. Usage: checked seen | checked new BLOCKS
#include "catalogue.h"

#include <algorithm>
#include <time.h>
#include <vector>

__global__ void elementwise(char *out, const char *a, const char *b, long count) {
  long index = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = a[index] + b[index];
}

__global__ void strided(char *out, const char *a, const char *b, long count) {
  for (long index = blockIdx.x * 16l + threadIdx.x; index < count; index += gridDim.x * 16l)
    out[index] = a[index] * b[count - 1 - index];
}

__global__ void transposed(char *out, const char *a, const char *, long count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x, columns = count % 50 + 50, rows = count / columns;
  if (index < rows * columns) out[index % columns * rows + index / columns] = a[index];
}

__global__ void stencil(char *out, const char *a, const char *b, long count) {
  long index = (long)blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (long near = index - 4; near <= index + 4; near++)
    if (near >= 0 && near < count) sum += a[near] * b[near - index + 4];
  if (index < count) out[index] = sum;
}

// A row of 64 for each block, summed through shared memory.
__global__ void reduced(char *out, const char *a, const char *, long count) {
  __shared__ int sums[64];
  long index = (long)blockIdx.x * blockDim.x + threadIdx.x;
  sums[threadIdx.x] = index < count ? a[index] : 0;
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

double now_ns(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

void say_median(const char *name, std::vector<double> times) {
  std::sort(times.begin(), times.end());
  SAY("%s=%f", name, times[times.size() / 2]);
}

void seen() {
  char *out = device_array<char>(6400), *a = device_array<char>(6400), *b = device_array<char>(6400);
  std::vector<double> times;
  for (int batch = 0; batch < 200; batch++) {
    double start = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int turn = 0; turn < 400; turn++) LAUNCH(elementwise, 100, 64, out, a, b, 6400 - turn % 8);
    // The first half pages HIP's pools in.
    if (batch >= 100) times.push_back((now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / 400);
    synchronize();
  }
  say_median("seen_ns", times);
}

// Under --check=all a new launch returns when it has been checked.
void fresh(long blocks) {
  std::vector<double> first, later;
  for (int turn = 0; turn < 12; turn++) {
    long count = blocks * 64 - turn;
    char *out = device_array<char>(count), *a = device_array<char>(count), *b = device_array<char>(count);
    for (auto kernel : {elementwise, strided, transposed, stencil, reduced}) {
      double start = now_ns(CLOCK_MONOTONIC);
      LAUNCH(kernel, blocks, 64, out, a, b, count);
      (turn ? later : first).push_back((now_ns(CLOCK_MONOTONIC) - start) / 1e6);
      synchronize();
    }
    for (char *buffer : {out, a, b}) device_free(buffer);
  }
  SAY("start_ms=%f", first[0]);
  SAY("slowest_ms=%f", *std::max_element(later.begin(), later.end()));
  say_median("first_ms", first);
  say_median("later_ms", later);
}

int main(int, char **words) { strcmp(words[1], "seen") == 0 ? seen() : fresh(atol(words[2])); }
