// Healthy: two blocks add up values in registers and LDS, and one passes `s_trap 3` in each round.
// Its other waves wait at a barrier meanwhile.
#include "catalogue.h"

constexpr unsigned THREADS = 128, BLOCKS = 2, ROUNDS = 2;

namespace sums {
template <class T> __global__ void accumulate(T *out, unsigned rounds, bool everyone) {
  __shared__ volatile T shared[THREADS];
  unsigned thread = threadIdx.x;
  T sum = 0;
  for (unsigned round = 0; round < rounds; round++) {
    shared[thread] = 0x5a000000 | round << 16 | thread;
    __syncthreads();
    if (everyone || (blockIdx.x == 1 && thread == 70)) __builtin_debugtrap(); // mark: breakpoint
    sum += shared[THREADS - 1 - thread];
    __syncthreads();
  }
  out[blockIdx.x * THREADS + thread] = sum;
}
} // namespace sums

__global__ void warm_up() {}
__global__ void last_instruction() { __builtin_debugtrap(); }
__global__ void other_trap() { asm volatile("s_trap 3\ns_trap 7"); }
__global__ void assertion() { asm volatile("s_trap 3"); __builtin_trap(); }
__global__ void page_fault(int *null) { __builtin_debugtrap(); *null = 1; }

// "everyone" makes all waves stop, in many rounds, and "nobody" none. The other modes end in a failure.
int main(int argc, char **argv) {
  auto is = [&](const char *mode) { return argc > 1 && !strcmp(argv[1], mode); };
  unsigned result[BLOCKS * THREADS], *out = device_array<unsigned>(BLOCKS * THREADS);
  unsigned rounds = is("everyone") ? 5 : is("nobody") ? 0 : ROUNDS;
  LAUNCH(warm_up, 1, 1);
  synchronize();
  LAUNCH(sums::accumulate<unsigned>, BLOCKS, THREADS, out, rounds, is("everyone")); // mark: launch
  if (is("everyone")) LAUNCH(last_instruction, 3, 64);
  synchronize();
  copy(result, out, BLOCKS * THREADS);
  for (unsigned i = 0; i < BLOCKS * THREADS; i++) {
    unsigned sum = 0;
    for (unsigned round = 0; round < rounds; round++)
      sum += 0x5a000000 | round << 16 | (THREADS - 1 - i % THREADS);
    EXPECT(result[i] == sum);
  }
  SAY("result=ok");
  if (is("other_trap")) LAUNCH(other_trap, 1, 1);
  if (is("assertion")) LAUNCH(assertion, 1, 1);
  if (is("page_fault")) LAUNCH(page_fault, 1, 1, (int *)nullptr);
  synchronize();
}
