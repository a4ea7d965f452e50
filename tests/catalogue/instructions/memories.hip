// Healthy: loads, stores and atomics of every size in every kind of memory, and exchanges between
// lanes. The CPU runs the same accesses on ordinary memory.
#include "catalogue.h"

#define BOTH __host__ __device__ __forceinline__
#define ATOMIC(operation, address, value)                                      \
  __hip_atomic_##operation(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

typedef uint32_t u32;
typedef uint64_t u64;
template <class T, int size> using Vector = T __attribute__((ext_vector_type(size)));

const u32 threads = 128;

struct alignas(16) Cell {
  Vector<u32, 4> quads[2];
  u64 longs[2];
  u32 words[4];
  int16_t shorts[4];
  int8_t bytes[8];
  float single;
  double precise;
};

BOTH u64 mix(u64 hash, u64 value) { return (hash ^ value) * 0x100000001b3 + (hash >> 29); }

// The indices are unknown to the compiler, so each store and each load stays.
BOTH u64 copy_around(Cell &cell, u32 seed) {
  for (u32 i = 0; i < 8; i++) {
    u32 value = seed * 2654435761u >> i, at = seed + i;
    cell.quads[at % 2] = Vector<u32, 4>{value, ~value, i, seed};
    cell.longs[at % 2] = u64(value) * value;
    cell.words[at % 4] = value;
    cell.shorts[at % 4] = value >> 16;
    cell.bytes[at % 8] = value >> 16;
  }
  u32 at = seed / 3, unaligned;
  Vector<u32, 4> quad = cell.quads[at % 2];
  Vector<int16_t, 2> pair = {cell.shorts[at % 4], cell.bytes[at % 8]};
  __builtin_memcpy(&unaligned, cell.bytes + at % 5, 4);
  u64 hash = mix(quad.x + 3 * quad.y + 5 * quad.z + 7 * quad.w, cell.longs[at % 2]);
  hash = mix(mix(hash, cell.words[at % 2] - 3 * cell.words[at % 2 + 2]), unaligned);
  hash = mix(mix(hash, cell.shorts[~at % 4]), uint16_t(cell.shorts[(at + 1) % 4]));
  hash = mix(mix(hash, cell.bytes[~at % 8]), uint8_t(cell.bytes[(at + 1) % 8]));
  return mix(hash, __builtin_bit_cast(u32, pair + pair));
}

template <class U, class S> BOTH u64 update(U *word, U seed) {
  U value = seed * U(0x9e3779b97f4a7c15), expected = value;
  ATOMIC(store, word, ~value);
  u64 hash = ATOMIC(exchange, word, value);
  hash = mix(hash, __atomic_compare_exchange_n(word, &expected, seed, false, 0, 0));
  hash = mix(hash, __atomic_compare_exchange_n(word, &expected, value, false, 0, 0) + expected);
  hash = mix(hash, ATOMIC(fetch_add, word, value));
  hash = mix(hash, __atomic_fetch_sub(word, value >> 3, 0));
  hash = mix(hash, ATOMIC(fetch_or, word, value << 9));
  hash = mix(hash, ATOMIC(fetch_and, word, value * 5));
  hash = mix(hash, ATOMIC(fetch_min, word, value * 7));
  hash = mix(hash, ATOMIC(fetch_max, word, value * 9));
  hash = mix(hash, ATOMIC(fetch_min, (S *)word, S(value * 11)));
  hash = mix(hash, ATOMIC(fetch_max, (S *)word, S(value * 13)));
  ATOMIC(fetch_xor, word, value);
  return mix(hash, __atomic_load_n(word, 0));
}

BOTH u64 update_all(Cell &cell, u32 seed) {
  cell.single = cell.precise = seed;
  ATOMIC(fetch_add, &cell.single, 1.5f);
  ATOMIC(fetch_add, &cell.precise, 2.5);
  u64 sums = ATOMIC(fetch_add, &cell.single, 0.0f) * ATOMIC(fetch_add, &cell.precise, 0.0);
  return mix(update<u32, int32_t>(cell.words, seed), update<u64, int64_t>(cell.longs, seed)) + sums;
}

// Here the compiler cannot tell which memory is meant, so it uses flat instructions.
__host__ __device__ __attribute__((noinline)) u64 anywhere(Cell *cell, u32 seed, bool atomics) {
  u64 hash = copy_around(*cell, seed);
  return atomics ? hash + update_all(*cell, seed) : hash;
}

__host__ __device__ __attribute__((noinline)) u32 recurse(u32 depth, u32 seed) {
  volatile u32 kept = seed * depth;
  return depth ? recurse(depth - 1, seed + 1) * 3 + kept : seed;
}

BOTH u64 visit(Cell &global, Cell &shared, u32 id) {
  Cell own, *any[] = {&global, &shared, &own};
  u64 hash = mix(mix(copy_around(global, id), copy_around(shared, id + 1)), copy_around(own, id));
  hash = mix(mix(hash, update_all(global, id)), update_all(shared, id + 2));
  return mix(mix(hash, anywhere(any[id % 3], id, id % 3 != 2)), recurse(id % 4, id));
}

struct Result {
  u64 hash, odd_lanes;
  u32 lanes, rank, first, third, rotated, scattered, swapped, shifted, mirrored, ticket;
};

__global__ void memories(Cell *cells, Result *results, u32 *total) {
  __shared__ Cell shared[threads];
  u32 id = threadIdx.x, value = id * id + 7, lanes = __builtin_amdgcn_wavefrontsize();
  u32 next = (id % lanes & 32) | (id + 5) % 32;
  Result &result = results[id];
  result.hash = visit(cells[id], shared[id], id);
  result.lanes = lanes;
  result.rank = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
  result.odd_lanes = __builtin_amdgcn_uicmp(id % 2, 1, 32);
  result.first = __builtin_amdgcn_readfirstlane(value);
  result.third = __builtin_amdgcn_readlane(value, 2);
  result.rotated = __builtin_amdgcn_ds_bpermute(4 * next, value);
  result.scattered = __builtin_amdgcn_ds_permute(4 * next, value);
  result.swapped = __builtin_amdgcn_ds_swizzle(value, 4 << 10 | 31);
  result.shifted = __builtin_amdgcn_update_dpp(1u, value, 0x112, 15, 15, false);
  result.mirrored = __builtin_amdgcn_update_dpp(0u, value, 0x140, 15, 15, true) + id;
  // The compiler turns this into a scan across the wave and one atomic.
  result.ticket = atomicAdd(total, value);
}

int main() {
  static Result results[threads];
  u32 total = 0, sum = 0, last_ticket = 0;
  Result *device_results = device_array<Result>(threads);
  u32 *device_total = device_array<u32>(1);
  copy(device_total, &total, 1);
  LAUNCH(memories, 1, threads, device_array<Cell>(threads), device_results, device_total);
  synchronize();
  copy(results, device_results, threads);
  copy(&total, device_total, 1);
  auto value = [](u32 id) { return id * id + 7; };
  for (u32 id = 0; id < threads; id++) {
    Cell global, shared;
    const Result &result = results[id];
    u32 lanes = result.lanes, first = id - id % lanes;
    EXPECT(result.hash == visit(global, shared, id));
    EXPECT(result.rank == id % lanes);
    EXPECT(result.odd_lanes == 0xaaaaaaaaaaaaaaaa >> (64 - lanes));
    EXPECT(result.first == value(first) && result.third == value(first + 2));
    EXPECT(result.rotated == value((id & ~31) | (id + 5) % 32));
    EXPECT(result.scattered == value((id & ~31) | (id - 5) % 32));
    EXPECT(result.swapped == value(id ^ 4));
    EXPECT(result.shifted == (id % 16 < 2 ? 1 : value(id - 2)));
    EXPECT(result.mirrored == value(id ^ 15) + id);
    sum += value(id);
    if (result.ticket + value(id) > last_ticket) last_ticket = result.ticket + value(id);
  }
  EXPECT(total == sum && last_ticket == sum);
  SAY("lanes=%u", results[0].lanes);
  SAY("result=ok");
}
