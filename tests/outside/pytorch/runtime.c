// Stands in for libcudart and libcuda: the calls that PyTorch's CUDA build makes, passed to HIP.
//
// None of NVIDIA's device code runs. A kernel of ATen is looked up by its name in the code object
// that ATEN_CODE_OBJECT names, and launching one that is not there ends the process.
// build.py defines that macro and GPU_NAME.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <driver_types.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// These have the same arguments, constants and error numbers in both runtimes. On x86-64 six
// words carry any of their argument lists.
typedef uintptr_t word;
#define PASS_AS(cuda, hip)                                                                         \
  int hip(word, word, word, word, word, word);                                                     \
  int cuda(word a, word b, word c, word d, word e, word f) { return hip(a, b, c, d, e, f); }
#define PASS(name) PASS_AS(cuda##name, hip##name)

PASS(DeviceGetStreamPriorityRange)
PASS(DeviceSynchronize)
PASS(GetDevice)
PASS(GetDeviceCount)
PASS(GetLastError)
PASS(PeekAtLastError)
PASS(SetDevice)

PASS(DeviceGetDefaultMemPool)
PASS(Free)
PASS(FreeAsync)
PASS_AS(cudaFreeHost, hipHostFree)
PASS_AS(cudaHostAlloc, hipHostMalloc)
PASS(HostRegister)
PASS(HostUnregister)
PASS(Malloc)
PASS(MallocAsync)
PASS(MemGetInfo)
PASS(MemPoolGetAttribute)
PASS(MemPoolSetAttribute)
PASS(MemPoolTrimTo)
PASS(Memcpy)
PASS(MemcpyAsync)
PASS(Memset)
PASS(MemsetAsync)
PASS(PointerGetAttributes)

PASS(EventCreate)
PASS(EventCreateWithFlags)
PASS(EventDestroy)
PASS(EventElapsedTime)
PASS(EventQuery)
PASS(EventRecord)
PASS_AS(cudaEventRecordWithFlags, hipEventRecord)
PASS(EventSynchronize)
PASS(StreamCreate)
PASS(StreamCreateWithFlags)
PASS(StreamCreateWithPriority)
PASS(StreamDestroy)
PASS(StreamGetPriority)
PASS(StreamQuery)
PASS(StreamSynchronize)
PASS(StreamWaitEvent)

PASS(GraphDestroy)
PASS(GraphExecDestroy)
PASS(GraphGetNodes)
PASS(GraphLaunch)
PASS(StreamBeginCapture)
PASS(StreamEndCapture)
PASS(StreamGetCaptureInfo)
PASS(StreamIsCapturing)
PASS(ThreadExchangeStreamCaptureMode)

const char *hipGetErrorName(int error);
const char *hipGetErrorString(int error);
int hipGraphInstantiateWithFlags(void *executable, void *graph, uint64_t flags);
int hipMemCreate(void *handle, size_t size, const void *properties, uint64_t flags);
int hipModuleLoad(void **module, const char *path);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, unsigned shared, void *stream, void **arguments, void **extra);

static _Noreturn void refuse(const char *what, const char *name) {
  fprintf(stderr, "pytorch-on-hip: %s %s\n", what, name);
  abort();
}

const char *cudaGetErrorName(int error) { return hipGetErrorName(error); }
const char *cudaGetErrorString(int error) { return hipGetErrorString(error); }

// HIP 6.3 rejects the flag that PyTorch passes, which concerns only memory that graphs allocate.
int cudaGraphInstantiateWithFlags(void *executable, void *graph) {
  return hipGraphInstantiateWithFlags(executable, graph, 0);
}

// The device, as PyTorch is told of it: a CUDA 13 card of capability 8.0, in the GPU's name.

enum { VERSION = 13000, CAPABILITY = 8, COMPUTE_UNITS = 4, BLOCK_LIMIT = 1024, LDS_BYTES = 65536 };

int cudaDriverGetVersion(int *version) { return *version = VERSION, cudaSuccess; }
int cudaRuntimeGetVersion(int *version) { return *version = VERSION, cudaSuccess; }

int cudaDeviceGetAttribute(int *value, int attribute) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? CAPABILITY
           : attribute == cudaDevAttrMultiProcessorCount  ? COMPUTE_UNITS
                                                          : 0;
  return cudaSuccess;
}

int cudaGetDeviceProperties(struct cudaDeviceProp *properties) {
  *properties = (struct cudaDeviceProp){
      // Expandable segments reserve this much, and ROCr 6.3.3 no more than the host has RAM.
      .totalGlobalMem = 8L << 30,
      .major = CAPABILITY,
      .warpSize = strncmp(GPU_NAME, "gfx9", 4) ? 32 : 64,
      .name = GPU_NAME,
      .multiProcessorCount = COMPUTE_UNITS,
      .maxThreadsPerBlock = BLOCK_LIMIT,
      .maxThreadsPerMultiProcessor = 2 * BLOCK_LIMIT,
      .maxThreadsDim = {BLOCK_LIMIT, BLOCK_LIMIT, BLOCK_LIMIT},
      .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
      .regsPerBlock = 65536,
      .regsPerMultiprocessor = 65536,
      .sharedMemPerBlock = LDS_BYTES,
      .sharedMemPerBlockOptin = LDS_BYTES,
      .sharedMemPerMultiprocessor = LDS_BYTES,
      .l2CacheSize = 4 << 20,
  };
  return cudaSuccess;
}

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes) {
  *attributes = (struct cudaFuncAttributes){.ptxVersion = 10 * CAPABILITY,
                                            .binaryVersion = 10 * CAPABILITY,
                                            .maxThreadsPerBlock = BLOCK_LIMIT};
  return cudaSuccess;
}

// The driver's interface. HIP has no contexts, so there is one, and it is always current.

int cuInit(void) { return cudaSuccess; }
int cuCtxGetCurrent(void **context) { return *context = (void *)1, cudaSuccess; }
int cuCtxSetCurrent(void) { return cudaSuccess; }
int cuDeviceGetAttribute(int *value) { return *value = 0, cudaSuccess; }
int cuGetErrorString(int error, const char **text) {
  return *text = hipGetErrorString(error), cudaSuccess;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
  (void)device;
  *flags = 0, *is_active = 1;
  return cudaSuccess;
}

// Of the properties, HIP takes the type and the location, and no kind of shareable handle.
int cuMemCreate(void *handle, size_t size, const int *properties) {
  int accepted[8] = {properties[0], 0, properties[2], properties[3]};
  return hipMemCreate(handle, size, accepted, 0);
}

static int unknown_entry_point(void) { return cudaErrorNotSupported; }

// PyTorch asks for many entry points that it never calls.
int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     uint64_t flags, int *status) {
  (void)version, (void)flags;
  char hip_name[128];
  snprintf(hip_name, sizeof hip_name, "hip%s", name + strlen("cu"));
  *function = dlsym(RTLD_DEFAULT, name);
  if (!*function && !strncmp(name, "cuMem", 5)) *function = dlsym(RTLD_DEFAULT, hip_name);
  if (!*function) *function = unknown_entry_point;
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

// Kernels, which nvcc's host code registers by name and launches by the address of a stub.

struct kernel {
  const void *stub;
  const char *name;
  void *function;
};

static void *kernels;
static pthread_mutex_t kernels_lock = PTHREAD_MUTEX_INITIALIZER;

static int by_stub(const void *left, const void *right) {
  const struct kernel *a = left, *b = right;
  return (a->stub > b->stub) - (a->stub < b->stub);
}

void *__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterVar(void) {}
int __cudaGetKernel(const void **kernel, const void *stub) { return *kernel = stub, cudaSuccess; }

void __cudaRegisterFunction(void *binary, const void *stub, const char *name) {
  (void)binary;
  struct kernel *kernel = malloc(sizeof *kernel);
  *kernel = (struct kernel){stub, name, NULL};
  pthread_mutex_lock(&kernels_lock);
  tsearch(kernel, &kernels, by_stub);
  pthread_mutex_unlock(&kernels_lock);
}

static void *function_of(const void *stub) {
  static void *module;
  pthread_mutex_lock(&kernels_lock);
  if (!module && hipModuleLoad(&module, ATEN_CODE_OBJECT)) refuse("cannot load", ATEN_CODE_OBJECT);
  struct kernel *kernel = *(struct kernel **)tfind(&(struct kernel){.stub = stub}, &kernels, by_stub);
  if (!kernel->function && hipModuleGetFunction(&kernel->function, module, kernel->name))
    refuse("aten.hip has no kernel", kernel->name);
  pthread_mutex_unlock(&kernels_lock);
  return kernel->function;
}

int cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared,
                     void *stream) {
  return hipModuleLaunchKernel(function_of(stub), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                               shared, stream, arguments, NULL);
}

__typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));

int cudaLaunchKernelExC(const cudaLaunchConfig_t *launch, const void *stub, void **arguments) {
  return cudaLaunchKernel(stub, launch->gridDim, launch->blockDim, arguments,
                          launch->dynamicSmemBytes, launch->stream);
}

static _Thread_local cudaLaunchConfig_t pushed;

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed = (cudaLaunchConfig_t){grid, block, shared, stream, NULL, 0};
  return cudaSuccess;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream) {
  *grid = pushed.gridDim, *block = pushed.blockDim;
  *shared = pushed.dynamicSmemBytes, *stream = pushed.stream;
  return cudaSuccess;
}
