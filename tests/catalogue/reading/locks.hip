// Kernels that wait for ever. Usage: locks CASE
#include "catalogue.h"

struct Table {
  int *counts, *locks;
};

__device__ __forceinline__ int compare_and_swap(int *word, int expected, int value) {
  __hip_atomic_compare_exchange_strong(word, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

// The lane that wins a lock waits for the others of its wave, and one of those for the lock.
__global__ void insert(Table table, const int *keys) {
  int key = keys[threadIdx.x];
  while (compare_and_swap(table.locks + key, 0, threadIdx.x + 1) != 0) {} // mark: lock
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  table.counts[key]++;
  __hip_atomic_store(table.locks + key, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

__device__ int gate = 7;

__global__ void wait_at_gate() {
  while (__hip_atomic_load(&gate, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) == 7) {}
}

// The compiler reads the flag once.
__global__ void wait_plainly(const int *__restrict__ flags) {
  while (flags[2] == 0) __builtin_amdgcn_s_sleep(1); // mark: plain
}

// A wave stops at either barrier, and has other values in VCC at each.
__global__ void wait_in_phases() {
  while (__hip_atomic_load(&gate, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) == 7) {
    asm volatile("s_mov_b32 vcc_lo, 1\ns_mov_b32 vcc_hi, 1" ::: "vcc");
    __builtin_amdgcn_s_barrier();
    asm volatile("s_mov_b32 vcc_lo, 2\ns_mov_b32 vcc_hi, 2" ::: "vcc");
    __builtin_amdgcn_s_barrier();
  }
}

int *upload(const int *values) {
  int *array = device_array<int>(32);
  copy(array, values, 32);
  return array;
}

int main(int, char **arguments) {
  auto is = [&](const char *name) { return !strcmp(arguments[1], name); };
  int zeros[32] = {}, keys[32], locks[32] = {};
  for (int thread = 0; thread < 32; thread++) keys[thread] = thread;
  if (is("same_wave")) keys[20] = 7;
  // The very value that thread 7 would have put there, had it wanted this lock.
  if (is("never_released")) locks[20] = 8;
  if (is("same_wave") || is("never_released"))
    LAUNCH(insert, 1, 32, Table{upload(zeros), upload(locks)}, upload(keys));
  if (is("variable")) LAUNCH(wait_at_gate, 1, 1);
  if (is("phases")) {
    LAUNCH(wait_in_phases, 1, 256);
    SAY("step=launched");
  }
  if (is("read_once")) LAUNCH(wait_plainly, 1, 1, upload(zeros));
  synchronize();
}
