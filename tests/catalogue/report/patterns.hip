// Faulty: every wave fills registers, LDS and private memory with values that name their place.
// Then one wave traps, while the others wait in a loop.
//
// A value is a tag in the top byte, then the block's number, then a thread, a wave or an index.
#include "catalogue.h"

constexpr unsigned THREADS = 128, BLOCKS = 12, LDS_WORDS = 640, TRAPPING_BLOCK = 7;

__global__ void patterns(unsigned *arrived) {
  __shared__ volatile unsigned shared[LDS_WORDS];
  volatile unsigned own[4];
  unsigned block = blockIdx.x + 3 * (blockIdx.y + 2 * blockIdx.z), thread = threadIdx.x;
  unsigned lanes = __builtin_amdgcn_wavefrontsize();
  unsigned wave = __builtin_amdgcn_readfirstlane(thread / lanes);
  for (unsigned i = thread; i < LDS_WORDS; i += THREADS) shared[i] = 0x1d000000 | block << 16 | i;
  for (unsigned i = 0; i < 4; i++) own[i] = (0x70 + i) << 24 | block << 16 | thread;
  __syncthreads();

  // The compiler has no use for registers this high, so they keep their values.
  unsigned vector = block << 16 | thread, scalar = block << 16 | wave;
  auto own_offset = (unsigned)(uintptr_t)(__attribute__((address_space(5))) volatile void *)own;
  asm volatile("v_or_b32 v40, 0x40000000, %0\n"
               "v_mov_b32 v41, %2\n"
               "v_or_b32 v47, 0x47000000, %0\n"
               "s_or_b32 s50, 0x50000000, %1\n"
               "s_or_b32 s71, 0x71000000, %1\n"
               :
               : "v"(vector), "s"(scalar), "v"(own_offset)
               : "v40", "v41", "v47", "s50", "s71", "scc");
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  asm volatile("v_accvgpr_write_b32 a0, v47\n"
               "v_accvgpr_write_b32 a9, v40\n" ::: "a0", "a9");
#endif

  atomicAdd(arrived, 1u);
  if (block != TRAPPING_BLOCK || wave != 1)
    for (;;) __builtin_amdgcn_s_sleep(8); // mark: wait
  while (atomicAdd(arrived, 0u) < BLOCKS * THREADS) __builtin_amdgcn_s_sleep(8);
  asm volatile("s_mov_b32 m0, 0x1234\n"
               "s_mov_b32 vcc_lo, 0xc0ffee\n"
               "s_mov_b32 exec_lo, 0xf0f0\n" ::: "vcc");
  __builtin_trap(); // mark: fault
}

int main() {
  unsigned zero = 0, *arrived = device_array<unsigned>(1);
  copy(arrived, &zero, 1);
  LAUNCH(patterns, dim3(3, 2, 2), THREADS, arrived);
  synchronize();
}
