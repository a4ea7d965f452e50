// The part of HIP's interface that catalogue programs use, the same from HIP 5.2 to 7.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define BUILTIN static __device__ inline __attribute__((always_inline, nodebug))

struct dim3 {
  unsigned x, y, z;
  __host__ __device__ constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)
      : x(x), y(y), z(z) {}
};

#define COORDINATE(axis, value)                                                \
  BUILTIN unsigned get_##axis() { return value; }                              \
  __declspec(property(get = get_##axis)) unsigned axis;
#define COORDINATES(name, of)                                                  \
  struct name##_t {                                                            \
    COORDINATE(x, of(x)) COORDINATE(y, of(y)) COORDINATE(z, of(z))             \
  };                                                                           \
  extern const __device__ __attribute__((weak)) name##_t name;
#define THREAD_INDEX(axis) __builtin_amdgcn_workitem_id_##axis()
#define BLOCK_INDEX(axis) __builtin_amdgcn_workgroup_id_##axis()
#define BLOCK_SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()
#define BLOCK_COUNT(axis) __builtin_amdgcn_grid_size_##axis() / BLOCK_SIZE(axis)
COORDINATES(threadIdx, THREAD_INDEX)
COORDINATES(blockIdx, BLOCK_INDEX)
COORDINATES(blockDim, BLOCK_SIZE)
COORDINATES(gridDim, BLOCK_COUNT)

BUILTIN void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T> BUILTIN T atomicAdd(T *address, T value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

typedef int hipError_t;
typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct ihipGraph *hipGraph_t;
typedef struct hipGraphExec *hipGraphExec_t;
enum { hipSuccess };
enum { hipStreamDefault, hipStreamNonBlocking };
enum { hipHostMallocDefault };
enum hipStreamCaptureMode { hipStreamCaptureModeGlobal };
enum hipMemcpyKind {
  hipMemcpyHostToHost,
  hipMemcpyHostToDevice,
  hipMemcpyDeviceToHost,
  hipMemcpyDeviceToDevice,
  hipMemcpyDefault
};

extern "C" {
hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared = 0,
                                      hipStream_t = nullptr);
hipError_t hipLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                           size_t shared, hipStream_t);
hipError_t hipLaunchCooperativeKernel(const void *kernel, dim3 blocks, dim3 threads,
                                      void **arguments, unsigned shared, hipStream_t);
hipError_t hipGetLastError();
hipError_t hipGetDeviceCount(int *);
hipError_t hipSetDevice(int);
hipError_t hipDeviceSynchronize();
hipError_t hipMalloc(void **, size_t);
hipError_t hipFree(void *);
hipError_t hipHostMalloc(void **, size_t, unsigned flags = 0);
hipError_t hipHostFree(void *);
hipError_t hipHostRegister(void *, size_t, unsigned flags);
hipError_t hipHostUnregister(void *);
hipError_t hipHostGetDevicePointer(void **, void *, unsigned flags);
hipError_t hipMemcpy(void *to, const void *from, size_t, hipMemcpyKind);
hipError_t hipMemcpyAsync(void *to, const void *from, size_t, hipMemcpyKind, hipStream_t);
hipError_t hipMemset(void *, int, size_t);
hipError_t hipStreamCreate(hipStream_t *);
hipError_t hipStreamCreateWithFlags(hipStream_t *, unsigned);
hipError_t hipStreamDestroy(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned flags);
hipError_t hipEventCreate(hipEvent_t *);
hipError_t hipEventRecord(hipEvent_t, hipStream_t);
hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *);
hipError_t hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, void *error_node, char *log, size_t);
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
}

template <class T> hipError_t hipMalloc(T **pointer, size_t size) {
  return hipMalloc((void **)pointer, size);
}

template <class T> hipError_t hipHostMalloc(T **pointer, size_t size, unsigned flags = 0) {
  return hipHostMalloc((void **)pointer, size, flags);
}
