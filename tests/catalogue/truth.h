// How a faulty program tells the tests what the report should say.
#pragma once

#include "catalogue.h"

// A buffer of this size has its own mapping, so that the pages on both sides are unmapped.
constexpr size_t LONE_BYTES = 4 << 20;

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

inline void truth_is_told() { fflush(stdout); }

#define GLOBAL_INDEX (blockIdx.x * blockDim.x + threadIdx.x)
