// Healthy: calls rocPRIM's algorithms. PART chooses half of them.
#include <hip/hip_runtime.h>

#include "catalogue.h"

// This rocPRIM is older than gfx1100, and would use gfx9's lane broadcasts there.
#ifdef __gfx1100__
#define ROCPRIM_DISABLE_DPP
#define ROCPRIM_DETAIL_USE_DPP false
#endif

#include <iostream>
#include <rocprim/rocprim.hpp>
#include <vector>

// HIP 5.2's headers call this, which the newer device libraries have dropped.
extern "C" __device__ void __atomic_work_item_fence(unsigned, unsigned, unsigned) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}

constexpr int N = 3000;

// The numbers `index * step % N`: sorted for a step of 1, and otherwise shuffled.
template <class T> T *numbers(int step, int count = N) {
  std::vector<T> values(count);
  for (int index = 0; index < count; index++) values[index] = T(index * step % N);
  T *array = device_array<T>(count);
  copy(array, values.data(), count);
  return array;
}

// What Thrust's permutation iterator does.
template <class T> struct ElementOf {
  const T *array;
  template <class Index> __host__ __device__ T operator()(Index index) const { return array[index]; }
};

// Each algorithm is called twice: for the size of its temporary storage, and then with it.
#define RUN(algorithm, ...)                                                    \
  do {                                                                         \
    size_t bytes = 0;                                                          \
    CHECK(rocprim::algorithm(nullptr, bytes, __VA_ARGS__));                    \
    CHECK(rocprim::algorithm(device_array<char>(bytes), bytes, __VA_ARGS__));  \
    synchronize();                                                             \
  } while (0)

int main() {
  using Value = std::conditional_t<PART == 0, float, double>;
  using Index = std::conditional_t<PART == 0, int, long>;
  Value *in = numbers<Value>(7), *sorted = numbers<Value>(1), *out = numbers<Value>(1, 2 * N);
  Index *map = numbers<Index>(11), *places = numbers<Index>(1), *offsets = numbers<Index>(300, 10);
  auto gathered = rocprim::make_transform_iterator(map, ElementOf<Value>{in});
  rocprim::plus<Value> plus;

  RUN(reduce, gathered, out, Value(0), N, plus);
  Value sum;
  copy(&sum, out, 1);
  EXPECT(sum == N * (N - 1) / 2);
  CHECK(rocprim::transform(gathered, out, N, rocprim::identity<Value>()));
  CHECK(rocprim::transform(gathered, sorted, out, N, plus));
  RUN(segmented_reduce, gathered, out, 9, offsets, offsets + 1, plus, Value(0));
#if PART == 0
  RUN(inclusive_scan, gathered, out, N, plus);
  RUN(lower_bound, sorted, gathered, places, N, N);
  RUN(histogram_even, gathered, N, places, 65, Value(0), Value(N));
#else
  RUN(adjacent_difference, gathered, out, N);
  RUN(merge, sorted, sorted, out, N, N);
  RUN(select, gathered, map, out, places, N);
#endif
  synchronize();
}
