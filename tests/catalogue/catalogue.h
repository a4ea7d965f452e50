// What every catalogue program includes.
//
// HIP's own headers take seven times as long to compile, so by default this declares the little of
// HIP that the programs use. A program that needs device printf or assert includes
// <hip/hip_runtime.h> first. One that keeps to the helpers below, and to LAUNCH, can also be built
// as a plain HSA program, with no HIP runtime in the process.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef HIP_INCLUDE_HIP_HIP_RUNTIME_H
#include "hip_subset.h"
#endif

// Exits with status 3 unless a HIP or HSA call succeeds.
#define CHECK(call)                                                            \
  do {                                                                         \
    if (int status_ = (int)(call)) {                                           \
      fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status_); \
      exit(3);                                                                 \
    }                                                                          \
  } while (0)

// Exits with status 4 unless a computed result is right.
#define EXPECT(condition)                                                      \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: wrong result: %s\n", __FILE__, __LINE__, #condition); \
      exit(4);                                                                 \
    }                                                                          \
  } while (0)

// Prints a line that survives an abort. Tests read lines of the form "name=value".
#define SAY(...) (printf(__VA_ARGS__), putchar('\n'), fflush(stdout))

// A launch whose waves have ended can complete before the runtime hears of their fault.
inline void await_fault() { sleep(2); }

// An encoding that no GPU family defines: the last opcode of the scalar program-control group.
#define UNDEFINED_INSTRUCTION() asm volatile(".long 0xbfff0000")

#ifdef CATALOGUE_PLAIN_HSA
#include "plain_hsa.h"
#else

inline int gpu_count() {
  int count = 0;
  CHECK(hipGetDeviceCount(&count));
  return count;
}

inline void use_gpu(int index) { CHECK(hipSetDevice(index)); }

// Uninitialised memory on the current GPU.
template <class T> T *device_array(size_t count) {
  void *array = nullptr;
  CHECK(hipMalloc(&array, count * sizeof(T)));
  return (T *)array;
}

inline void device_free(void *array) { CHECK(hipFree(array)); }

template <class T> void copy(T *to, const T *from, size_t count) {
  CHECK(hipMemcpy(to, from, count * sizeof(T), hipMemcpyDefault));
}

inline void synchronize() {
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
}

#define LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)

#endif
