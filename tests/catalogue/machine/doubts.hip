// Programs that tempt a wrong claim, and healthy ones that look stuck. The argument names the case.
#include "truth.h"

#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <sys/mman.h>

// The simulator is told to lose the mapping of the one size, or never to finish a copy of the other.
constexpr size_t LOST_BYTES = 6 << 20, STUCK_BYTES = 3 << 20;
// More than the agent remembers.
constexpr int MANY = 1100;
constexpr long FAR = 1L << 30;

extern "C" {
hipError_t hipMemsetAsync(void *, int, size_t, hipStream_t);
hipError_t hipMemcpy2DAsync(void *, size_t, const void *, size_t, size_t, size_t, hipMemcpyKind, hipStream_t);
hipError_t hipMemcpyPeer(void *, int, const void *, int, size_t);
hipError_t hipLaunchHostFunc(hipStream_t, void (*)(void *), void *);
}

hsa_agent_t gpu, cpu;

void find_agents() {
  const auto note = [](hsa_agent_t agent, void *) {
    hsa_device_type_t kind;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &kind);
    hsa_agent_t &first = kind == HSA_DEVICE_TYPE_GPU ? gpu : cpu;
    if (!first.handle) first = agent;
    return HSA_STATUS_SUCCESS;
  };
  CHECK(hsa_iterate_agents(note, nullptr));
}

template <class T = char> T *host_array(size_t count = LONE_BYTES) {
  T *array;
  CHECK(hipHostMalloc(&array, count * sizeof(T)));
  return (T *)memset(array, 0, count * sizeof(T));
}

char *device_bytes() { return device_array<char>(LONE_BYTES); }

hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

hsa_signal_t new_signal(int value = 1) {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

// Macros, so that the call is on the case's line.
#define UPLOAD(to, from, size, gate, done) CHECK(hsa_amd_memory_async_copy(to, gpu, from, cpu, size, 1, &gate, done))
#define DOWNLOAD(to, from, size, gate, done) CHECK(hsa_amd_memory_async_copy(to, cpu, from, gpu, size, 1, &gate, done))
#define WAIT_UNTIL(signal, condition, value) \
  hsa_signal_wait_scacquire(signal, (hsa_signal_condition_t)(condition), value, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)
#define WAIT(signal) WAIT_UNTIL(signal, HSA_SIGNAL_CONDITION_EQ, 0)

__global__ void busy(volatile int *released) {
  while (!*released) {
  }
}

__global__ void touch(char *bytes) { *bytes = 1; }

// Healthy programs.

// A kernel polls for the last of many copies, which a thread lets go one by one.
void backlog() {
  static hsa_signal_t gates[12];
  int *one = host_array<int>(1), *arrived = uploaded({0}), *other = uploaded({0});
  *one = 1;
  hsa_signal_t done = new_signal(0);
  for (hsa_signal_t &gate : gates) {
    gate = new_signal();
    UPLOAD(&gate == &gates[11] ? arrived : other, one, sizeof(int), gate, done = new_signal());
  }
  busy<<<1, 1>>>(arrived);
  const auto pace = [](void *) -> void * {
    for (const hsa_signal_t gate : gates) usleep(400'000), hsa_signal_store_screlease(gate, 0);
    return nullptr;
  };
  pthread_t thread;
  CHECK(pthread_create(&thread, nullptr, pace, nullptr));
  WAIT(done);
}

// A copy, and another that waits for it, are let go after other work, which itself waits a little.
void gated(bool with_kernels) {
  char *host = host_array(), *device = device_bytes();
  int *released = host_array<int>(1);
  const hsa_signal_t gate = new_signal(), uploaded = new_signal(), done = new_signal();
  busy<<<1, 1>>>(&(*released = 1));
  synchronize();
  UPLOAD(device, host, LONE_BYTES, gate, uploaded);
  DOWNLOAD(host, device, LONE_BYTES, uploaded, done);
  for (int count = 0; count < 25; count++) {
    *released = 0;
    if (with_kernels) busy<<<1, 1>>>(released);
    usleep(150'000);
    *released = 1;
    synchronize();
  }
  hsa_signal_store_screlease(gate, 0);
  WAIT(done);
}
void gated_while_idle() { gated(false); }
void gated_while_busy() { gated(true); }

// Copies that never end.

// The simulator is told to stop at it.
void large_copy() {
  const size_t size = 200 << 20;
  const hsa_signal_t open = new_signal(0), done = new_signal();
  UPLOAD(device_array<char>(size), host_array(size), size, open, done);
  WAIT(done);
}

void gated_beside_spin() {
  const hsa_signal_t gate = new_signal();
  UPLOAD(device_bytes(), host_array(), LONE_BYTES, gate, new_signal());
  busy<<<1, 1>>>(host_array<int>(1));
}

void shared_signal() {
  char *host = host_array(), *device = device_bytes();
  const hsa_signal_t open = new_signal(0), gate = new_signal(), done = new_signal(2);
  UPLOAD(device, host, LONE_BYTES, gate, done); // mark: shared_signal
  DOWNLOAD(host, device, LONE_BYTES, open, done);
  WAIT(done);
}

void fifth_signal() {
  const hsa_signal_t open = new_signal(0), gates[] = {open, open, open, open, new_signal()}, done = new_signal();
  CHECK(hsa_amd_memory_async_copy(device_bytes(), gpu, host_array(), cpu, LONE_BYTES, 5, gates, done)); // mark: fifth_signal
  WAIT(done);
}

void before_many_copies() {
  char *host = host_array(), *device = device_bytes();
  hsa_signal_t open = new_signal(0), gate = new_signal(), done = new_signal();
  UPLOAD(device, host, LONE_BYTES, gate, done);
  for (int count = 0; count < MANY; count++) UPLOAD(device, host, 4096, open, done = new_signal());
  WAIT(done);
}

void before_many_fills(bool is_followed) {
  char *host = host_array(), *device = device_bytes(), *other = device_bytes();
  const hipStream_t copies = new_stream(), fills = new_stream();
  CHECK(hipMemcpyAsync(device, host, STUCK_BYTES, hipMemcpyHostToDevice, copies));
  for (int count = 0; count < MANY; count++) CHECK(hipMemsetAsync(other, 0, 64, fills));
  if (is_followed) CHECK(hipMemcpyAsync(device, host, 2 << 20, hipMemcpyHostToDevice, copies));
  CHECK(hipStreamSynchronize(copies));
}
void before_fills() { before_many_fills(false); }
void before_fills_and_copy() { before_many_fills(true); }

void narrow_columns() {
  const hipStream_t stream = new_stream();
  char *host = host_array(), *device = device_bytes();
  busy<<<1, 1, 0, stream>>>(host_array<int>(1));
  CHECK(hipMemcpy2DAsync(device, 8192, host, 64, 64, 512, hipMemcpyHostToDevice, stream));
}

void between_gpus() {
  char *to = device_bytes();
  use_gpu(1);
  char *from = device_bytes();
  // The queues are made now, and not while the copy stands.
  CHECK(hipMemcpyPeer(to, 0, from, 1, LONE_BYTES));
  synchronize();
  CHECK(hipMemcpyPeer(to, 0, from, 1, STUCK_BYTES)); // mark: between_gpus
}

// The signal is 1, and the wait is for a condition that it does not meet.
void wait_until(int condition, int value) {
  const hsa_signal_t gate = new_signal(), done = new_signal();
  UPLOAD(device_bytes(), host_array(), LONE_BYTES, gate, done);
  WAIT_UNTIL(done, HSA_SIGNAL_CONDITION_EQ, 1);
  WAIT_UNTIL(done, condition, value); // mark: blocking wait
}

void barrier_on_second_gpu() {
  use_gpu(1);
  const hipStream_t stream = new_stream();
  char *device = device_bytes();
  touch<<<1, 1, 0, stream>>>(device);
  CHECK(hipLaunchHostFunc(stream, [](void *) { sleep(1000); }, nullptr));
  touch<<<1, 1, 0, stream>>>(device);
}

// Memory that the program itself keeps or takes from the GPU.

void touch_after(void (*take)(char *), char *bytes) {
  touch<<<1, 1>>>(bytes);
  synchronize();
  take(bytes);
  touch<<<1, 1>>>(bytes);
}

void unlock(char *bytes) { hsa_amd_memory_unlock(bytes); }
void host_unlocked() { touch_after(unlock, host_array()); }
void device_unlocked() { touch_after(unlock, device_bytes()); }
void device_unmapped() { touch_after([](char *it) { hsa_amd_interop_unmap_buffer(it); }, device_bytes()); }

void host_remapped() {
  const auto remap = [](char *bytes) {
    munmap(bytes, LONE_BYTES);
    mmap(bytes, LONE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  };
  touch_after(remap, host_array());
}

// Host memory that no GPU may use yet.
char *closed_bytes() {
  static hsa_amd_memory_pool_t pool;
  const auto first = [](hsa_amd_memory_pool_t it, void *) { return pool = it, HSA_STATUS_INFO_BREAK; };
  hsa_amd_agent_iterate_memory_pools(cpu, first, nullptr);
  void *bytes;
  CHECK(hsa_amd_memory_pool_allocate(pool, LONE_BYTES, 0, &bytes));
  return (char *)bytes;
}

void allowed_late(bool is_copy) {
  char *device = device_bytes(), *host = closed_bytes();
  const hsa_signal_t open = new_signal(0);
  touch<<<1, 1>>>(device);
  synchronize();
  if (is_copy) UPLOAD(device, host, LONE_BYTES, open, new_signal());
  else touch<<<1, 1>>>(host);
  usleep(1000);
  CHECK(hsa_amd_agents_allow_access(1, &gpu, nullptr, host));
}
void allowed_after_launch() { allowed_late(false); }
void allowed_after_copy() { allowed_late(true); }

void lost_beside_unlocked() {
  char *lost = device_array<char>(LOST_BYTES);
  unlock(device_bytes());
  touch<<<1, 1>>>(lost);
}

// Flat accesses whose base register lies below the aperture.

struct Halves {
  int low[64], high[64];
};

__device__ __attribute__((noinline)) int high_at(Halves *halves, int index) { return halves->high[index]; }
__device__ __attribute__((noinline)) int after(int *values, int index) { return values[index + 1L]; }

// `is_local` keeps the compiler from knowing the address space.
__global__ void shared_member(int *out, int index, bool is_local) {
  __shared__ Halves halves;
  halves.low[threadIdx.x] = halves.high[threadIdx.x] = index;
  out[threadIdx.x] = high_at(is_local ? &halves : (Halves *)out, index);
}

__global__ void stack_member(int *out, int index, bool is_local) {
  Halves halves;
  for (int at = 0; at < 64; at++) halves.low[at] = halves.high[at] = at * index;
  out[threadIdx.x] = high_at(is_local ? &halves : (Halves *)out, index);
}

// Only the first thread reads within the array.
__global__ void shared_lanes(int *out, int step, bool is_local) {
  __shared__ int tile[64];
  tile[threadIdx.x] = step;
  out[threadIdx.x] = after(is_local ? tile : out, -1 - step * (int)threadIdx.x);
}

void before_shared_member() { shared_member<<<1, 32>>>(device_array<int>(64), -20, true); }
void before_stack_member() { stack_member<<<1, 32>>>(device_array<int>(64), -20, true); }
void before_shared_array() { shared_lanes<<<1, 32>>>(device_array<int>(64), 1, true); }

// Bad stores of waves that have ended.

__global__ void store_at(char *bytes, const long *index) { bytes[*index] = 1; }
__global__ void store_by(char *bytes, long index) { bytes[index] = 1; }

// The driver may hear of the store only after its launch has ended.
void await_abort() { sleep(20); }

// No replay can tell what this did.
__global__ void consume(char *bytes, long *index, long *kept) {
  const long taken = *index;
  *index = 0, *kept = taken;
  bytes[taken] = 1;
}

void index_changed_later() {
  char *bytes = device_bytes();
  long *good = uploaded({0L}), *bad = uploaded({FAR});
  store_at<<<1, 1>>>(bytes, good);
  synchronize();
  consume<<<1, 1>>>(bytes, bad, good);
  await_abort();
}

void index_unchanged() {
  store_at<<<1, 1>>>(device_bytes(), uploaded({FAR}));
  await_abort();
}

void followed(bool is_old) {
  char *bytes = device_bytes();
  long *good = uploaded({0L}), *bad = uploaded({FAR});
  int *released = host_array<int>(1);
  busy<<<1, 1>>>(released);
  if (is_old) store_by<<<1, 1>>>(bytes, FAR);
  else consume<<<1, 1>>>(bytes, bad, good);
  touch<<<1, 1>>>(bytes);
  if (is_old) usleep(1'200'000);
  *released = 1;
  await_abort();
}
void followed_by_another() { followed(false); }
void launched_long_ago() { followed(true); }

// A bad index, and a copy near it that had not finished.

__global__ void gather(float *table, const long *ids) { table[threadIdx.x] = table[ids[threadIdx.x]]; }

struct Ids {
  static constexpr size_t COUNT = LONE_BYTES / sizeof(long), ROW = 1024;
  long *host = host_array<long>(COUNT), *device = device_array<long>(COUNT);
  float *table = device_array<float>(64);
  hipStream_t uploads = new_stream(), kernels = new_stream();

  Ids() {
    host[ROW + 9] = 1L << 40;
    copy(device, host, COUNT); // mark: first upload
  }

  void use() {
    gather<<<1, 64, 0, kernels>>>(table, device + ROW);
    CHECK(hipStreamSynchronize(kernels));
  }
};

void columns(size_t first) {
  Ids ids;
  const size_t pitch = Ids::ROW * sizeof(long);
  busy<<<1, 1, 0, ids.uploads>>>(host_array<int>(1));
  CHECK(hipMemcpy2DAsync(ids.device + first, pitch, ids.host, pitch, pitch / 2, 256, hipMemcpyHostToDevice, ids.uploads)); // mark: columns
  ids.use();
}
void same_columns() { columns(0); }
void other_columns() { columns(Ids::ROW / 2); }

void ended_on_shared_signal() {
  Ids ids;
  const hsa_signal_t open = new_signal(0), gate = new_signal(), done = new_signal(2);
  DOWNLOAD(host_array(), device_bytes(), LONE_BYTES, gate, done);
  UPLOAD(ids.device, ids.host, LONE_BYTES, open, done); // mark: ended upload
  WAIT_UNTIL(done, HSA_SIGNAL_CONDITION_EQ, 1);
  ids.use();
}

// The next batch is let go only after the kernel, be it through another copy.
void held(bool is_chained) {
  Ids ids;
  const hsa_signal_t gate = new_signal(), next = is_chained ? new_signal() : gate;
  if (is_chained) DOWNLOAD(host_array(), device_bytes(), LONE_BYTES, gate, next);
  UPLOAD(ids.device, ids.host, LONE_BYTES, next, new_signal());
  ids.use();
  hsa_signal_store_screlease(gate, 0);
}
void held_by_host() { held(false); }
void held_through_copy() { held(true); }

int main(int, char **argv) {
  // HIP's hooks see no call before the one that starts the runtime has returned.
  gpu_count();
  find_agents();
  CASE(backlog);
  CASE(gated_while_idle);
  CASE(gated_while_busy);
  CASE(large_copy);
  CASE(gated_beside_spin);
  CASE(shared_signal);
  CASE(fifth_signal);
  CASE(before_many_copies);
  CASE(before_fills);
  CASE(before_fills_and_copy);
  CASE(narrow_columns);
  CASE(between_gpus);
  CASE(wait_until, atoi(argv[2]), atoi(argv[3]));
  CASE(barrier_on_second_gpu);
  CASE(host_unlocked);
  CASE(device_unlocked);
  CASE(device_unmapped);
  CASE(host_remapped);
  CASE(allowed_after_launch);
  CASE(allowed_after_copy);
  CASE(lost_beside_unlocked);
  CASE(before_shared_member);
  CASE(before_stack_member);
  CASE(before_shared_array);
  CASE(index_changed_later);
  CASE(index_unchanged);
  CASE(followed_by_another);
  CASE(launched_long_ago);
  CASE(same_columns);
  CASE(other_columns);
  CASE(ended_on_shared_signal);
  CASE(held_by_host);
  CASE(held_through_copy);
  synchronize();
}
