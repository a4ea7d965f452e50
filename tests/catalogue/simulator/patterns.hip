// Faulty: every wave loads known patterns into its registers, LDS and private memory. Once all have,
// the blocks of row 0 fail as the first argument says, and the others wait for ever.
//
// Arguments: trap|fault|aperture|illegal, the blocks in each of the two rows, and optionally a
// library whose witness_process() is to look at the stopped waves. For plain HSA only.
#include "catalogue.h"

#include <dlfcn.h>

enum Failure { trap, fault, aperture, illegal };
constexpr unsigned threads = 256, lds_words = 640;

#define EIGHT(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7)
// v40 to v47, s40 to s47 and a0 to a7 hold a tag, the register's number and the owner's id.
#define LOAD_VECTOR(n) unsigned v##n; asm volatile("v_mov_b32 %0, %1" : "={v4" #n "}"(v##n) : "v"(0xa0000000 | n << 24 | thread));
#define LOAD_SCALAR(n) unsigned s##n; asm volatile("s_mov_b32 %0, %1" : "={s4" #n "}"(s##n) : "s"(0xb0000000 | n << 24 | wave));
#define KEEP(n) asm volatile("" ::"{v4" #n "}"(v##n), "{s4" #n "}"(s##n));
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define LOAD_ACCUMULATOR(n) unsigned a##n; asm volatile("v_accvgpr_write_b32 %0, %1" : "={a" #n "}"(a##n) : "v"(0xc0000000 | n << 24 | thread));
#define KEEP_ACCUMULATOR(n) asm volatile("" ::"{a" #n "}"(a##n));
#else
#define LOAD_ACCUMULATOR(n)
#define KEEP_ACCUMULATOR(n)
#endif

__global__ void hold_patterns(unsigned *ready, Failure failure, volatile unsigned *bad) {
#ifdef __HIP_DEVICE_COMPILE__
  __shared__ volatile unsigned lds[lds_words];
  volatile unsigned stack[4];
  const unsigned block = blockIdx.y * gridDim.x + blockIdx.x, thread = block * threads + threadIdx.x;
  const unsigned wave = __builtin_amdgcn_readfirstlane(thread);
  for (unsigned word = threadIdx.x; word < lds_words; word += threads)
    lds[word] = 0xd0000000 | block << 12 | word;
  stack[failure & 3] = 0xe0000000 | thread;
  EIGHT(LOAD_VECTOR) EIGHT(LOAD_SCALAR) EIGHT(LOAD_ACCUMULATOR)
  __syncthreads();

  if (threadIdx.x == 0) atomicAdd(ready, 1u);
  const unsigned awaited = blockIdx.y == 0 ? 2 * gridDim.x : ~0u;
  // One wave of each block polls, and the others wait for it at the barrier.
  if (wave == block * threads)
    while (__atomic_load_n(ready, __ATOMIC_RELAXED) != awaited) __builtin_amdgcn_s_sleep(8);
  __syncthreads();

  // The compiler takes it that no register is live after its own trap.
  if (failure == trap) asm volatile("s_trap 2");
  else if (failure == illegal) UNDEFINED_INSTRUCTION();
  else *ready = bad[threadIdx.x];
  EIGHT(KEEP) EIGHT(KEEP_ACCUMULATOR)
#endif
}

const char *witness_library;

[[noreturn]] void on_failure() {
  if (witness_library) {
    void *library = dlopen(witness_library, RTLD_NOW);
    EXPECT(library);
    ((void (*)(const char *))dlsym(library, "witness_process"))("witness.jsonl");
  }
  SAY("result=stopped");
  _exit(0);
}

int main(int count, char **arguments) {
  const char *names[] = {"trap", "fault", "aperture", "illegal"};
  int failure = 0;
  EXPECT(count >= 3);
  while (strcmp(names[failure], arguments[1])) EXPECT(++failure < 4);
  witness_library = arguments[3];

  auto on_queue_error = [](hsa_status_t, hsa_queue_t *, void *) { on_failure(); };
  auto on_event = [](const hsa_amd_event_t *, void *) -> hsa_status_t { on_failure(); };
  Gpu &first = gpu();
  CHECK(hsa_queue_create(first.agent, 64, HSA_QUEUE_TYPE_MULTI, on_queue_error, nullptr, UINT32_MAX,
                         UINT32_MAX, &first.queue));
  CHECK(hsa_amd_register_system_event_handler(on_event, nullptr));
  const uintptr_t bad = failure == aperture ? 0x5a5a000000000000 : 0x123456789000;
  LAUNCH(hold_patterns, dim3(atoi(arguments[2]), 2), threads, host_array<unsigned>(1),
         Failure(failure), (unsigned *)bad);
  synchronize();
}
