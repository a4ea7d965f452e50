// Copies that fault, never end, or come too late. The argument names the case.
#include "truth.h"

#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>

// The simulator is told to lose the mapping of the one size, or never to finish a copy of the other.
constexpr size_t LOST_BYTES = 6 << 20, STUCK_BYTES = 3 << 20;

extern "C" hipError_t hipMemsetAsync(void *, int, size_t, hipStream_t);

__global__ void busy(volatile int *released) {
  while (!*released) {
  }
}

template <class T> T *host_array(size_t count) {
  T *array;
  CHECK(hipHostMalloc(&array, count * sizeof(T)));
  return (T *)memset(array, 0, count * sizeof(T));
}

hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

hsa_agent_t agent(hsa_device_type_t kind) {
  static hsa_agent_t agents[3];
  const auto note = [](hsa_agent_t agent, void *) {
    hsa_device_type_t kind;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &kind);
    return agents[kind] = agent, HSA_STATUS_SUCCESS;
  };
  CHECK(hsa_iterate_agents(note, nullptr));
  return agents[kind];
}

hsa_signal_t new_signal() {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(1, 0, nullptr, &signal));
  return signal;
}

// Returns the signal that the copy completes.
hsa_signal_t upload_after(hsa_signal_t gate, void *to, const void *from, size_t size) {
  const hsa_agent_t gpu = agent(HSA_DEVICE_TYPE_GPU), cpu = agent(HSA_DEVICE_TYPE_CPU);
  const hsa_signal_t done = new_signal();
  CHECK(hsa_amd_memory_async_copy(to, gpu, from, cpu, size, 1, &gate, done)); // mark: gated copy
  return done;
}

void to_freed_beside_kernel() {
  char *from = host_array<char>(LONE_BYTES), *to = device_array<char>(LONE_BYTES);
  busy<<<1, 1, 0, new_stream()>>>(host_array<int>(1));
  const hsa_signal_t gate = new_signal();
  upload_after(gate, to, from, LONE_BYTES);
  expect_buffer(to);
  CHECK(hsa_amd_memory_pool_free(to)); // mark: free
  hsa_signal_store_screlease(gate, 0);
}

void from_unmapped() {
  void *from = mmap(nullptr, LONE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(hipHostRegister(from, LONE_BYTES, 0));
  char *to = device_array<char>(LONE_BYTES);
  int *released = host_array<int>(1);
  const hipStream_t stream = new_stream();
  // The engine's own memory is made now, and not where the source was.
  CHECK(hipMemcpyAsync(to, from, LONE_BYTES, hipMemcpyHostToDevice, stream));
  busy<<<1, 1, 0, stream>>>(released);
  CHECK(hipMemcpyAsync(to, from, LONE_BYTES, hipMemcpyHostToDevice, stream)); // mark: late upload
  CHECK(munmap(from, LONE_BYTES));
  // Or else the runtime may soon have memory of its own there.
  mmap(from, LONE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  *released = 1;
}

void lost_in_upload() {
  char *from = host_array<char>(LONE_BYTES), *to = device_array<char>(LOST_BYTES);
  CHECK(hipMemcpyAsync(to, from, LONE_BYTES, hipMemcpyHostToDevice, new_stream())); // mark: upload
}

void lost_in_device_copy() {
  char *to = device_array<char>(LONE_BYTES), *from = device_array<char>(LOST_BYTES);
  CHECK(hipMemcpyAsync(to, from, LONE_BYTES, hipMemcpyDeviceToDevice, new_stream())); // mark: device copy
}

void lost_in_fill() {
  CHECK(hipMemsetAsync(device_array<char>(LOST_BYTES), 0, LONE_BYTES, new_stream())); // mark: fill
}

void lost_in_runtimes_fill() {
  CHECK(hsa_amd_memory_fill(device_array<char>(LOST_BYTES), 0, 1024)); // mark: runtime's fill
}

void lost_in_runtimes_copy() {
  char *from = host_array<char>(LONE_BYTES), *to = device_array<char>(LOST_BYTES);
  CHECK(hsa_memory_copy(to, from, LONE_BYTES)); // mark: runtime's copy
}

void never_let_go() {
  char *from = host_array<char>(LONE_BYTES), *to = device_array<char>(LONE_BYTES);
  // Copies that have ended leave signals that are used again.
  for (int count = 0; count < 100; count++) copy(to, from, 1 << 20);
  const hsa_signal_t done = upload_after(new_signal(), to, from, LONE_BYTES);
  hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED); // mark: wait
  exit(0);
}

void stuck_before_kernel() {
  char *to = host_array<char>(STUCK_BYTES), *from = device_array<char>(STUCK_BYTES);
  int *released = host_array<int>(1);
  *released = 1;
  const hipStream_t stream = new_stream();
  CHECK(hipMemcpyAsync(to, from, STUCK_BYTES, hipMemcpyDeviceToHost, stream)); // mark: download
  busy<<<1, 1, 0, stream>>>(released);
  CHECK(hipStreamSynchronize(stream)); // mark: stream's wait
}

__global__ void gather(float *out, const float *table, const long *ids) {
  out[threadIdx.x] = table[ids[threadIdx.x]];
}

// The indices are uploaded in one stream and used in another. `is_early` has the upload come first.
void race(bool is_early) {
  const size_t count = LONE_BYTES / sizeof(long);
  long *ids = device_array<long>(count), *host = host_array<long>(count);
  float *table = device_array<float>(64);
  int *released = host_array<int>(1);
  host[9] = 1L << 40;
  copy(ids, host, count); // mark: first upload
  host[9] = 0;
  const hipStream_t uploads = new_stream(), kernels = new_stream();
  busy<<<1, 1, 0, uploads>>>(host_array<int>(1));
  busy<<<1, 1, 0, kernels>>>(released);
  if (!is_early) gather<<<1, 64, 0, kernels>>>(table, table, ids);
  CHECK(hipMemcpyAsync(ids, host, LONE_BYTES, hipMemcpyHostToDevice, uploads)); // mark: racing upload
  if (is_early) gather<<<1, 64, 0, kernels>>>(table, table, ids);
  *released = 1;
}
void upload_then_launch() { race(true); }
void launch_then_upload() { race(false); }

int main(int, char **argv) {
  // HIP's hooks see no call before the one that starts the runtime has returned.
  gpu_count();
  CASE(to_freed_beside_kernel);
  CASE(from_unmapped);
  CASE(lost_in_upload);
  CASE(lost_in_device_copy);
  CASE(lost_in_fill);
  CASE(lost_in_runtimes_fill);
  CASE(lost_in_runtimes_copy);
  CASE(never_let_go);
  CASE(stuck_before_kernel);
  CASE(upload_then_launch);
  CASE(launch_then_upload);
  synchronize();
}
