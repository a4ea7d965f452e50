// Faulty, with sound values near the bad one, which must not be blamed. The argument names the case.
#include "truth.h"

constexpr long TABLE_SIZE = LONE_BYTES / sizeof(float);

template <class T> T *counting(T bad, int at) {
  T values[128];
  for (int index = 0; index < 128; index++) values[index] = index % 8;
  values[at] = bad;
  return uploaded(values);
}

// Nothing ends the search, and where it starts is sound.
__global__ void search(const float *table, const int *starts, int *found) {
  int at = starts[threadIdx.x];
  while (table[at * 256] != 7) at++;
  found[threadIdx.x] = at;
}

void endless_search() {
  LAUNCH(search, 1, 64, device_array<float>(TABLE_SIZE), counting(1, 0), device_array<int>(64));
}

// The compiler loads both of a thread's indices as one word.
__global__ void pairs(float *out, const float *table, const short *ids, long width) {
  const short *own = (const short *)__builtin_assume_aligned(ids + 2 * threadIdx.x, 4);
  out[threadIdx.x] = table[own[0] * width] + table[own[1] * width];
}

void merged_shorts() {
  float *table = device_array<float>(TABLE_SIZE);
  LAUNCH(pairs, 1, 64, device_array<float>(64), table, counting<short>(30000, 41), TABLE_SIZE / 8);
}

// Every length is a 64-bit summand of the address, as its pointer is.
__global__ void records(long *out, const char *first, int count) {
  for (int index = 0; index < count; index++) first += *(const long *)first;
  *out = *first;
}

void many_offsets() {
  long lengths[128];
  for (long &length : lengths) length = 8;
  lengths[98] = 1l << 40;
  LAUNCH(records, 1, 1, device_array<long>(1), (const char *)uploaded(lengths), 100);
}

__global__ void rows(float *out, const float *table, const int *ids, long width) {
  out[threadIdx.x] = table[ids[threadIdx.x] * width];
}

void padded_table() {
  int ids[64];
  for (int index = 0; index < 64; index++) ids[index] = index < 32 ? 0 : -1;
  float *table = device_array<float>(TABLE_SIZE);
  LAUNCH(rows, 1, 64, device_array<float>(64), table, uploaded(ids), 1l << 36);
}

struct Node {
  int value;
  Node *next;
};

// Unoptimised, every turn of the loop leaves the same in the registers.
__global__ void walk(int *out, const Node *list) {
  int sum = 0;
  for (const Node *node = list; node; node = node->next) sum += node->value;
  *out = sum;
}

void wild_link() {
  Node last[] = {{1, (Node *)0x123456789ab0}}, first[] = {{2, uploaded(last)}};
  LAUNCH(walk, 1, 64, device_array<int>(1), uploaded(first));
}

// A function with no size in the symbol table, as those written in assembly are.
extern "C" __device__ int peek(const int *place);

__global__ void holder() {
  asm volatile("s_endpgm\n.globl peek\n.hidden peek\n.type peek,@function\npeek:\n"
               "flat_load_dword v2, v[0:1]\ns_waitcnt 0\nv_mov_b32 v0, v2\ns_setpc_b64 s[30:31]");
}

__global__ void peeking(int *out, const int *in) { *out = peek(in); }

void in_assembly() { LAUNCH(peeking, 1, 1, device_array<int>(1), (const int *)nullptr); }

__global__ void below(const unsigned *keys, unsigned count) {
  if (keys[threadIdx.x] >= count) __builtin_trap();
}

void large_unsigned() { LAUNCH(below, 1, 64, counting(3000000000u, 13), 10u); }

__global__ void within(const int *keys) {
  if (keys[threadIdx.x] < -5 || keys[threadIdx.x] > 20) __builtin_trap();
}

void out_of_range() { LAUNCH(within, 1, 64, counting(-9, 13)); }

__global__ void total(const int *lengths, int count) {
  int sum = 0;
  for (int index = 0; index < count; index++) sum += lengths[index];
  if (sum > 100000) __builtin_trap();
}

void large_sum() { LAUNCH(total, 1, 1, counting(1 << 30, 13), 128); }

__global__ void unwritten(volatile int *out, int count) {
  if (threadIdx.x < count) out[threadIdx.x] = 0, __builtin_trap();
}

void only_guarded() { LAUNCH(unwritten, 1, 64, device_array<int>(64), 50); }

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  CASE(endless_search);
  CASE(merged_shorts);
  CASE(many_offsets);
  CASE(padded_table);
  CASE(wild_link);
  CASE(in_assembly);
  CASE(large_unsigned);
  CASE(out_of_range);
  CASE(large_sum);
  CASE(only_guarded);
  synchronize();
}
