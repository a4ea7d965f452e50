// Our own kernels, under the names and with the arguments of a few of ATen's in PyTorch 2.14.
//
// As in ROCm builds of PyTorch, there is no debug info, and a failed check is a bare trap.
#include <stddef.h>
#include <stdint.h>

#include "hip_subset.h"

// Declares a kernel whose symbol is SYMBOL, in the namespace at::native.
#define KERNEL(name, parameters, symbol)                                                           \
  __global__ void name parameters asm("_ZN2at6native" symbol);                                     \
  __global__ void name parameters

// A block of 128 threads takes PER_THREAD elements for each.
template <int PER_THREAD, class Body> __device__ void for_each(int count, Body body) {
  int index = blockIdx.x * 128 * PER_THREAD + threadIdx.x;
  for (int step = 0; step < PER_THREAD && index < count; step++, index += 128) body(index);
}

template <class T> struct Scalar { T value; };
template <class T, int COUNT> struct Pointers { T *to[COUNT]; };
typedef Pointers<float, 1> OneFloat;
typedef Pointers<long, 1> OneLong;
typedef Pointers<float, 3> ThreeFloats;

KERNEL(fill, (int count, Scalar<float> filler, OneFloat data),
       "29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EELb0EEEviT0_T1_") {
  for_each<8>(count, [&](int i) { data.to[0][i] = filler.value; });
}

// A graph's capture and each replay set the state of the random numbers with this.
KERNEL(fill_long, (int count, Scalar<long> filler, OneLong data),
       "29vectorized_elementwise_kernelILi2ENS0_11FillFunctorIlEESt5arrayIPcLm1EELb0EEEviT0_T1_") {
  for_each<8>(count, [&](int i) { data.to[0][i] = filler.value; });
}

KERNEL(add, (int count, Scalar<float> alpha, ThreeFloats data),
       "29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EELb0EEEviT0_T1_") {
  for_each<8>(count, [&](int i) { data.to[0][i] = data.to[1][i] + alpha.value * data.to[2][i]; });
}

// Where an element lies in each of three strided tensors.
struct Strides {
  static constexpr int LIMIT = 25;
  int dimensions;
  // Division by `size`, as a multiplication and a shift.
  struct { unsigned size, factor, shift; } dividers[LIMIT];
  unsigned bytes[LIMIT][3];

  struct Offsets { unsigned of[3]; };

  __device__ Offsets at(unsigned index) const {
    Offsets offsets{};
#pragma unroll
    for (int axis = 0; axis < LIMIT; axis++) {
      if (axis == dimensions) break;
      auto [size, factor, shift] = dividers[axis];
      unsigned quotient = ((uint64_t(index) * factor >> 32) + index) >> shift;
      for (int tensor = 0; tensor < 3; tensor++)
        offsets.of[tensor] += (index - quotient * size) * bytes[axis][tensor];
      index = quotient;
    }
    return offsets;
  }
};

struct AddLoop {
  Strides strides;
  char *data[3];
  float alpha;
};

KERNEL(add_strided, (int count, AddLoop loop),
       "18elementwise_kernelILi128ELi2EZNS0_22gpu_kernel_impl_nocastINS0_15CUDAFunctor_addIfEEEEvRNS_"
       "18TensorIteratorBaseERKT_EUliE_EEviT1_") {
  for_each<2>(count, [&](int i) {
    auto offsets = loop.strides.at(i);
    auto element = [&](int tensor) { return (float *)(loop.data[tensor] + offsets.of[tensor]); };
    *element(0) = *element(1) + loop.alpha * *element(2);
  });
}

// An embedding: a block copies part of one row, 16 bytes a thread.
KERNEL(select_rows,
       (char *out, char *table, long *indices, int count, long row_bytes, long rows,
        long table_stride, long out_stride, bool allows_negative),
       "24vectorized_gather_kernelILi16ElEEvPcS2_PT0_illllb") {
  typedef float Chunk __attribute__((vector_size(16)));
  long row = indices[blockIdx.x];
  if (allows_negative && row < 0) row += rows;
  if (row < 0 || row >= rows) __builtin_trap();
  int offset = (blockDim.x * blockIdx.y + threadIdx.x) * sizeof(Chunk);
  if (offset < row_bytes)
    *(Chunk *)(out + blockIdx.x * out_stride + offset) =
        *(Chunk *)(table + row * table_stride + offset);
}

struct GatherLoop {
  Strides strides;
  char *indices;
  long limit;
  char empty_functor;
  char *out;
  long source_stride, elements;
  char *source;
};

KERNEL(gather, (int count, GatherLoop loop),
       "34_scatter_gather_elementwise_kernelILi128ELi8EZNS0_36_cuda_scatter_gather_internal_kernelILb0"
       "ENS0_10OpaqueTypeILi4EEElEclINS0_12TensorAssignEEEvRNS_14TensorIteratorElllRKT_EUliE_EEviT1_") {
  for_each<8>(count, [&](int i) {
    auto offsets = loop.strides.at(i);
    long index = *(long *)(loop.indices + offsets.of[2]);
    if (index < 0 || index >= loop.limit) __builtin_trap();
    *(float *)(loop.out + offsets.of[0]) =
        ((float *)(loop.source + offsets.of[1]))[index * loop.source_stride];
  });
}
