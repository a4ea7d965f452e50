// Faulty: bugs for which the report has advice. The first argument names one. A second names the
// advice to follow, and the program then checks its results.
#include "truth.h"

enum { hipLimitStackSize };
extern "C" hipError_t hipDeviceSetLimit(int limit, size_t value);

const char *advice = "";

bool follows(const char *name) { return !strcmp(advice, name); }

template <class T> T element(const T *array, size_t index) {
  T value;
  synchronize();
  copy(&value, array + index, 1);
  return value;
}

struct Samples {
  float *values;
  unsigned count;
};

__global__ void amplify(Samples samples, float gain) {
  if (threadIdx.x >= samples.count) return;
  float value = samples.values[threadIdx.x]; // mark: amplify
  samples.values[threadIdx.x] = value * gain;
}

void amplify_at(float *values) {
  expect("amplify", "amplify", "read", "host_memory");
  for (unsigned index = 0; index < 64; index++) guilty_at(index, 64, values + index);
  truth_is_told();
  amplify<<<1, 64>>>({values, 64}, 2);
  EXPECT(element(values, 5) == 6);
}

float *host_samples() {
  float *values = (float *)aligned_alloc(4096, 4096);
  values[5] = 3;
  return values;
}

float *registered(float *host) {
  CHECK(hipHostRegister(host, 4096, 0)); // mark: register
  return host;
}

float *device_pointer(float *host) {
  void *mapped;
  CHECK(hipHostGetDevicePointer(&mapped, host, 0));
  return (float *)mapped;
}

void host_memory() {
  float *host = host_samples(), *values = host;
  if (follows("hipMalloc")) CHECK(hipMalloc(&values, 4096));
  if (follows("hipHostMalloc")) CHECK(hipHostMalloc(&values, 4096));
  if (values != host) copy(values, host, 64);
  if (follows("register")) values = device_pointer(registered(host));
  amplify_at(values);
}

void registered_memory() {
  float *host = registered(host_samples());
  expect_buffer(device_pointer(host));
  amplify_at(follows("hipHostGetDevicePointer") ? device_pointer(host) : host);
}

using Activation = float (*)(float);

__host__ __device__ __attribute__((noinline)) float relu(float value) {
  return value > 0 ? value : 0;
}

struct Layer {
  Activation activation;
  float bias;
};

__global__ void address_of_relu(Activation *address) { *address = relu; }

__global__ void activate(Layer layer, float *values) {
  float sum = values[threadIdx.x] + layer.bias;
  values[threadIdx.x] = layer.activation(sum); // mark: call
}

void activate_with(Activation activation) {
  float *values = uploaded<float, 64>({-5, 5});
  expect("activate", "call");
  SAY("target=0x%lx", (uintptr_t)activation);
  for (unsigned thread = 0; thread < 64; thread++) guilty_at(thread, 64, nullptr);
  truth_is_told();
  activate<<<1, 64>>>({activation, 1}, values);
  EXPECT(element(values, 0) == 0 && element(values, 1) == 6);
}

void host_function() {
  if (!follows("device code")) return activate_with(relu);
  Activation *address = device_array<Activation>(1);
  address_of_relu<<<1, 1>>>(address);
  activate_with(element(address, 0));
}

void null_function() { activate_with(nullptr); }

// Cells count from 1. Shared memory that a launch lacks reads as 0.
__global__ void deposit(const int *cells, float *density) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = cells[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0)
    for (unsigned k = 0; k < blockDim.x; k++) density[staged[k] - 1] += 0.25f; // mark: deposit
}

void no_shared_memory() {
  int cells[128];
  for (int index = 0; index < 128; index++) cells[index] = 1 + index % 16;
  const int *on_gpu = uploaded(cells);
  float *density = device_array<float>(LONE_BYTES / sizeof(float));
  CHECK(hipMemset(density, 0, 64));
  expect("deposit", "deposit", "read", "underrun");
  expect_buffer(density);
  guilty_at(0, 128, density - 1);
  truth_is_told();
  deposit<<<1, 128, follows("<<<grid, block, bytes>>>") ? sizeof cells : 0>>>(on_gpu, density);
  EXPECT(element(density, 3) == 2);
}

// Which stack access faults first is the compiler's choice, so the truth is the whole function.
// clang-format off
__device__ __attribute__((noinline)) int descend(int depth) { volatile int frame[256]; frame[depth & 255] = depth; return depth == 0 ? 0 : descend(depth - 1) + frame[depth & 255]; } // mark: descend
// clang-format on

__global__ void search(int *out, int depth) { *out = descend(depth); }

// An overflow faults only beyond the stacks of all waves, so this fills the GPU.
void recurse(int depth, size_t stack_bytes) {
  CHECK(hipDeviceSetLimit(hipLimitStackSize, stack_bytes));
  int *out = device_array<int>(1);
  expect("search", "descend", "write", "stack_overflow");
  guilty_somewhere(0, 256, 1);
  truth_is_told();
  search<<<256, 1>>>(out, depth);
  EXPECT(element(out, 0) == depth * (depth + 1) / 2);
}

// A call takes a little over 1 KiB.
void deep_recursion() {
  recurse(follows("recurse less") ? 5 : 14, follows("hipLimitStackSize") ? 16 << 10 : 8 << 10);
}

// HIP 6.3 takes this limit, but gives a thread no more than 16 KiB.
void deepest_recursion() { recurse(100, 120 << 10); }

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  if (argc > 2) advice = argv[2];
  CASE(host_memory);
  CASE(registered_memory);
  CASE(host_function);
  CASE(null_function);
  CASE(no_shared_memory);
  CASE(deep_recursion);
  CASE(deepest_recursion);
  SAY("result=ok");
}
