// How a faulty program tells the tests what the report should say.
#pragma once

#include <sys/mman.h>

#include "catalogue.h"

// A buffer of this size has its own mapping, so that the pages on both sides are unmapped.
constexpr size_t LONE_BYTES = 4 << 20;

// Where addresses are handed out upwards, the runtime may map something just where an array ends.
template <class T> T *array_before_a_hole(size_t count) {
  T *array = device_array<T>(count);
  mmap(array + count, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return array;
}

// `mark` names the guilty line. A trap has neither an access nor a cause.
inline void expect(const char *kernel, const char *mark, const char *access = nullptr,
                   const char *cause = nullptr) {
  SAY("kernel=%s\nmark=%s", kernel, mark);
  if (access) SAY("access=%s\ncause=%s", access, cause);
}

// The start of the buffer that the verdict is about.
inline void expect_buffer(const void *buffer) { SAY("buffer=%#lx", (uintptr_t)buffer); }

// One guilty thread, and an address that it is guilty of.
inline void guilty(dim3 block, dim3 thread, const volatile void *address = nullptr) {
  printf("guilty=%u,%u,%u %u,%u,%u %#lx\n", block.x, block.y, block.z, thread.x, thread.y, thread.z,
         (uintptr_t)address);
}

// The same, for the thread with a global index in a grid of one dimension.
inline void guilty_at(unsigned index, unsigned block_size, const volatile void *address) {
  guilty(dim3(index / block_size, 0, 0), dim3(index % block_size, 0, 0), address);
}

// Any thread of a grid of one dimension, at an address that the program cannot know. The report's
// is then held against the page that the driver names.
inline void guilty_somewhere(unsigned first, unsigned count, unsigned block_size) {
  SAY("address_unknown=1");
  for (unsigned index = first; index < first + count; index++)
    guilty_at(index, block_size, nullptr);
}

inline void truth_is_told() { fflush(stdout); }

#define GLOBAL_INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// In `main`: runs the function that the first argument names.
#define CASE(name, ...) if (!strcmp(argv[1], #name)) name(__VA_ARGS__)

// A copy of the values on the GPU.
template <class T, size_t COUNT> T *uploaded(const T (&values)[COUNT]) {
  T *array = device_array<T>(COUNT);
  copy(array, values, COUNT);
  return array;
}
