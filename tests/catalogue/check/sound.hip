// Sound programs that look like bugs. The argument names the case.
#include "check_cases.h"

__global__ void guarded(float *out, const float *in, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = in ? in[index] : 0;
}

void exact_fit() { LAUNCH(guarded, 9, 128, device_array<float>(1001), device_array<float>(1001), 1001); }

void unused_pointers() {
  float *out = device_array<float>(100), *gone = device_array<float>(100);
  device_free(gone);
  LAUNCH(guarded, 1, 128, out, nullptr, 100);
  LAUNCH(guarded, 1, 128, gone, (float *)malloc(4), 0);
}

__global__ void from(float *shifted, int first, int count) {
  if (threadIdx.x < count) shifted[first + (int)threadIdx.x] = 1;
}

// The pointers lie in no buffer, in another one, and at the start of another.
void shifted() {
  float *a = device_array<float>(1024), *b = device_array<float>(1024);
  LAUNCH(from, 1, 64, a - 1, 1, 64);
  LAUNCH(from, 1, 64, b - 1, 1, 64);
  LAUNCH(from, 1, 64, a, (int)(b - a), 64);
  LAUNCH(from, 1, 64, a + 1024, -64, 64);
  LAUNCH(from, 1, 64, a - (1 << 30), 1 << 30, 64);
}

__global__ void clamped(float *out, const float *in, int count) {
  int index = threadIdx.x;
  int left = index > 0 ? index - 1 : 0, right = index + 1 < count ? index + 1 : count - 1;
  if (index < count) out[index] = in[left] + in[right] + in[(index + 7) % count];
}
void clamps() { LAUNCH(clamped, 1, 128, device_array<float>(100), device_array<float>(100), 100); }

__global__ void either(float *small, float *large, int split) {
  float *to = threadIdx.x < split ? small : large;
  to[threadIdx.x] = 1;
}
void two_pointers() { LAUNCH(either, 1, 64, device_array<float>(10), device_array<float>(64), 10); }

__global__ void between(float *begin, float *end) {
  for (float *at = begin + threadIdx.x; at < end; at += blockDim.x) *at = 1;
}
void end_pointer() {
  float *begin = device_array<float>(1024);
  LAUNCH(between, 1, 96, begin, begin + 1024);
}

__global__ void tiled(float *c, const float *a, const float *b, int rows, int columns, int depth) {
  __shared__ float left[8][8], right[8][8];
  int row = blockIdx.y * 8 + threadIdx.y, column = blockIdx.x * 8 + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < depth; start += 8) {
    left[threadIdx.y][threadIdx.x] = row < rows && start + threadIdx.x < depth ? a[row * depth + start + threadIdx.x] : 0;
    right[threadIdx.y][threadIdx.x] = column < columns && start + threadIdx.y < depth ? b[(start + threadIdx.y) * columns + column] : 0;
    __syncthreads();
    for (int inner = 0; inner < 8; inner++) sum += left[threadIdx.y][inner] * right[inner][threadIdx.x];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
void tiles() {
  LAUNCH(tiled, dim3(3, 2), dim3(8, 8), device_array<float>(13 * 21), device_array<float>(13 * 35), device_array<float>(35 * 21), 13, 21, 35);
}

__global__ void turned(float *out, int rows, int columns) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < rows * columns) out[index % columns * rows + index / columns] = 1;
}
void division() { LAUNCH(turned, 40, 256, device_array<float>(97 * 103), 97, 103); }

// Too many threads to try each. It is not run.
void large_division() { LAUNCH(turned, 400000, 256, device_array<float>(997 * 100003), 100003, 997); }

__global__ void halving(float *out) {
  __shared__ float sums[128];
  sums[threadIdx.x] = out[threadIdx.x];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  out[threadIdx.x] = sums[0];
}
void reduction() { LAUNCH(halving, 2, 128, device_array<float>(128)); }

// No lane goes on if one of the wave is out of range.
__global__ void voting(float *out, int count) {
  if (__builtin_amdgcn_ballot_w64(threadIdx.x == 0) == 0) out[count + threadIdx.x] = 1;
}
void vote() { LAUNCH(voting, 1, 32, device_array<float>(32), 32); }

// The lanes that make the vote true have left by the time it is used.
__global__ void voting_early(float *out, int count) {
  int index = threadIdx.x;
  bool is_ragged = __builtin_amdgcn_ballot_w64(index >= count) != 0;
  if (index < count) out[is_ragged ? index : index ^ 31] = 1;
}
void early_vote() { LAUNCH(voting_early, 1, 64, device_array<float>(40), 40); }

__global__ void by_first_lane(float *out) { out[__builtin_amdgcn_readfirstlane(threadIdx.x)] = 1; }
void first_lane() { LAUNCH(by_first_lane, 1, 32, device_array<float>(1)); }

__global__ void flagged(float *out, const int *flags) {
  if (flags[threadIdx.x]) out[threadIdx.x] = 1;
}
void guarded_by_data() { LAUNCH(flagged, 1, 256, device_array<float>(10), uploaded(256, [](int at) { return int(at < 10); })); }

__global__ void gather(float *out, const float *table, const int *ids) { out[threadIdx.x] = table[ids[threadIdx.x]]; }
__global__ void mend(int *ids, int delay) {
  for (int turn = 0; turn < delay; turn++) __builtin_amdgcn_s_sleep(1);
  ids[threadIdx.x] = 0;
}

// The indices are bad until an earlier launch has run.
void mended_in_time() {
  int *ids = uploaded(64, [](int) { return 5000; });
  LAUNCH(mend, 1, 64, ids, 1000);
  LAUNCH(gather, 1, 64, device_array<float>(64), device_array<float>(1), ids);
}

// And here until the launch itself has.
__global__ void mend_and_gather(float *out, const float *table, int *ids) {
  ids[63 - threadIdx.x] = 0;
  __syncthreads();
  out[threadIdx.x] = table[ids[threadIdx.x]];
}
void mended_by_itself() {
  LAUNCH(mend_and_gather, 1, 64, device_array<float>(64), device_array<float>(1), uploaded(64, [](int) { return 5000; }));
}

__global__ void mend_from_end(float *out, int *end, const int *index) {
  end[-1] = 0;
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  out[*index] = 1;
}
void mended_through_end() {
  int *index = uploaded(1, [](int) { return 5000; });
  LAUNCH(mend_from_end, 1, 1, device_array<float>(1), index + 1, index);
}

// And here until the host lets the kernel go on.
__global__ void wait_for_index(float *out, int *is_ready, const int *index) {
  while (!__hip_atomic_load(is_ready, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(10);
  out[*index] = 1;
}
void mended_by_host() {
  int *is_ready, *index;
  CHECK(hipHostMalloc((void **)&is_ready, sizeof(int), 0));
  CHECK(hipHostMalloc((void **)&index, sizeof(int), 0));
  *is_ready = 0, *index = 5000;
  LAUNCH(wait_for_index, 1, 1, device_array<float>(1), is_ready, index);
  usleep(300000);
  *index = 0;
  __atomic_store_n(is_ready, 1, __ATOMIC_RELEASE);
}

// Each buffer is freed, and its address used again, before its launch can have been checked.
void short_lived() {
  for (int count = 300; count > 0; count -= 3) {
    float *out = device_array<float>(count);
    LAUNCH(guarded, 3, 128, out, out, count);
    device_free(out);
  }
}

// Each end lies where the buffer before it was.
void ends_in_freed_memory() {
  for (int count = 64; count > 60; count--) {
    float *out = device_array<float>(count);
    LAUNCH(from, 1, 64, out + count, -count, count);
    device_free(out);
  }
}

// Only the data keeps the second access out of the buffer that the pointer lies in.
__global__ void with_neighbour(float *out, const float *shifted, const int *is_inner, int first, int step) {
  int index = blockIdx.x * blockDim.x + threadIdx.x, at = first + step * index;
  float sum = shifted[at];
  if (is_inner[index]) sum += shifted[at - step];
  out[index] = sum;
}
void shifted_beside_another() {
  float *out = device_array<float>(1024), *in = device_array<float>(1024);
  int *is_inner = uploaded(1024, [](int at) { return int(at > 0); });
  EXPECT(in == out + 1024 && (float *)is_inner == in + 1024);
  LAUNCH(with_neighbour, 4, 256, out, in - 1, is_inner, 1, 1);
  LAUNCH(with_neighbour, 4, 256, out, in + 1024, is_inner, -1, -1);
}

// The runtime's fill starts at one block, and goes on through the next.
void whole_arena() {
  float *arena = device_array<float>(1024);
  rocr_debug_declare_block(arena, 400, "first");
  CHECK(hipMemset(arena, 0, 4096));
  LAUNCH(guarded, 1, 128, arena, arena, 100);
}

__global__ void stepping(float *from, int first, int step) { from[first + step * (int)threadIdx.x] = 1; }

// What is not declared is reached from the arena's start, by its end, and by an index from 1.
void rest_of_arena() {
  float *arena = device_array<float>(1024);
  rocr_debug_declare_block(arena, 400, "first");
  rocr_debug_declare_block(arena + 500, 400, "second");
  LAUNCH(stepping, 1, 64, arena, 200, 1);
  LAUNCH(stepping, 1, 64, arena + 500, -1, -1);
  LAUNCH(stepping, 1, 64, arena + 599, 1, 1);
}

// An array that is not declared follows a block, in which its shifted pointer lies.
void shifted_into_block() {
  const int lengths[] = {1, 2, 4, 100}, shifts[] = {1, 2, 4, 8, 17, 99};
  for (int length : lengths)
    for (int shift : shifts) {
      if (shift > length) continue;
      float *array = device_array<float>(1024) + 500;
      rocr_debug_declare_block(array - length, length * sizeof(float), "before");
      LAUNCH(stepping, 1, 64, array - shift, shift, 1);
    }
}

int main(int argc, char **argv) {
  run_case(argc, argv,
           {CASE(exact_fit), CASE(unused_pointers), CASE(shifted), CASE(clamps), CASE(two_pointers),
            CASE(end_pointer), CASE(tiles), CASE(division), CASE(reduction), CASE(vote), CASE(first_lane),
            CASE(guarded_by_data), CASE(mended_in_time), CASE(mended_by_itself), CASE(short_lived),
            CASE(whole_arena), CASE(early_vote), CASE(mended_through_end), CASE(mended_by_host),
            CASE(ends_in_freed_memory), CASE(large_division), CASE(shifted_beside_another),
            CASE(rest_of_arena), CASE(shifted_into_block)});
}
