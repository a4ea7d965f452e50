// Healthy: integer and float arithmetic, division, calls, scratch, LDS, barriers and atomics, each
// held to what the CPU computes from the same source.
#include "catalogue.h"

const unsigned blocks = 3, threads = 96, count = blocks * threads;

struct Result {
  long wide;
  double precise;
  int narrow;
  unsigned shuffled, neighbour;
  float single;
};

__host__ __device__ __attribute__((noinline)) unsigned collatz_steps(unsigned n) {
  unsigned steps = 0;
  for (; n != 1 && steps < 20; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

// The index is not known at compile time, so the table lives in scratch.
__host__ __device__ unsigned shuffle(unsigned seed) {
  volatile unsigned table[24];
  for (unsigned i = 0; i < 24; i++) table[i] = seed * 2654435761u >> i;
  return table[seed % 24] ^ table[seed * 7 % 24];
}

__host__ __device__ Result compute(int i) {
  Result result = {};
  result.narrow = (i * 7919 - 100000) / (i % 13 + 1) + (i - 50) % (i % 7 + 2) +
                  (short)(i * 1021) + __builtin_popcount(i) + __builtin_clz(i + 1);
  result.wide = (i * 0x123456789abL - (1L << 44)) / (i + 3) + (0xfedcba987654321UL >> i % 60);
  result.single = (i + 0.5f) / (i % 9 + 1) + (float)(int)(i * -0.75f);
  result.precise = (i - 100.25) / (i + 7) + (double)result.single;
  result.shuffled = shuffle(i) + collatz_steps(i + 1);
  return result;
}

__global__ void arithmetic(Result *results, unsigned *total) {
  __shared__ unsigned shuffled[threads];
  __shared__ unsigned block_total;
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  Result result = compute(i);
  shuffled[threadIdx.x] = result.shuffled;
  if (threadIdx.x == 0) block_total = 0;
  __syncthreads();
  result.neighbour = shuffled[threads - 1 - threadIdx.x];
  results[i] = result;
  atomicAdd(&block_total, i);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, block_total);
}

int main() {
  Result results[count];
  unsigned total = 0;
  Result *device_results = device_array<Result>(count);
  unsigned *device_total = device_array<unsigned>(1);
  copy(device_total, &total, 1);
  LAUNCH(arithmetic, blocks, threads, device_results, device_total);
  synchronize();
  copy(results, device_results, count);
  copy(&total, device_total, 1);
  for (unsigned i = 0; i < count; i++) {
    Result expected = compute(i);
    unsigned mirror = i / threads * threads + threads - 1 - i % threads;
    EXPECT(results[i].narrow == expected.narrow);
    EXPECT(results[i].wide == expected.wide);
    EXPECT(results[i].single == expected.single);
    EXPECT(results[i].precise == expected.precise);
    EXPECT(results[i].shuffled == expected.shuffled);
    EXPECT(results[i].neighbour == compute(mirror).shuffled);
  }
  EXPECT(total == count * (count - 1) / 2);
  SAY("result=ok");
}
