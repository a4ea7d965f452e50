// Healthy: calls the driver directly while a kernel spins, and prints what it answers. The kernel
// is then released, and must end with the right result. For plain HSA only.
//
// With "steps" it walks through stopping a queue. With "churn" it saves and restores it many times.
#include "catalogue.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

constexpr unsigned blocks = 6, threads = 128;

// Its sum passes through VGPRs, LDS and scratch, so a save that loses any of them shows.
__global__ void spin(unsigned *started, unsigned *release, unsigned *out) {
  __shared__ unsigned shared[threads];
  volatile unsigned stack[2];
  const unsigned thread = blockIdx.x * threads + threadIdx.x;
  shared[threadIdx.x] = 2 * thread;
  stack[thread & 1] = 3 * thread;
  unsigned kept = 5 * thread;
  asm volatile("" : "+v"(kept));
  if (threadIdx.x == 0) {
    atomicAdd(started, 1u);
    while (!__atomic_load_n(release, __ATOMIC_RELAXED)) __builtin_amdgcn_s_sleep(1);
  }
  __syncthreads();
  out[thread] = shared[threadIdx.x ^ 1] + stack[thread & 1] + kept;
}

// From the kernel's kfd_ioctl.h, which Debian 12 has without the debug interface.
struct QueueEntry {
  uint64_t exceptions, ring, write_pointer, read_pointer, save_area;
  uint32_t id, gpu_id, ring_size, type, save_area_size, reserved;
};
enum { ENABLE = 0, DISABLE = 1, SUSPEND = 6, RESUME = 7, SET_FLAGS = 10, SNAPSHOT = 13 };
constexpr uint64_t queue_new = 1ull << 30;

int kfd;

int answer(int result) { return result < 0 ? -errno : result; }

int debug(uint32_t operation, uint64_t first = 0, uint64_t second = 0, uint32_t third = 0,
          uint32_t fourth = 0) {
  struct {
    uint32_t pid, operation;
    uint64_t first, second;
    uint32_t third, fourth;
  } arguments = {uint32_t(getpid()), operation, first, second, third, fourth};
  return answer(ioctl(kfd, 0xc0204b26, &arguments));
}

QueueEntry our_queue(uint64_t clear) {
  QueueEntry entries[16] = {};
  CHECK(debug(SNAPSHOT, clear, uint64_t(entries), 16, sizeof *entries));
  for (const QueueEntry &entry : entries)
    if (entry.ring == uint64_t(gpu().queue->base_address)) return entry;
  exit(4);
}

int suspend(uint32_t id) { return debug(SUSPEND, 0, uint64_t(&id), 1); }

int set_percentage(const QueueEntry &queue, uint32_t percentage, uint32_t ring_size) {
  uint32_t arguments[] = {uint32_t(queue.ring), uint32_t(queue.ring >> 32), queue.id, ring_size,
                          percentage, 7};
  return answer(ioctl(kfd, 0x40184b07, arguments));
}

int refresh(const QueueEntry &queue) {
  uint64_t arguments[] = {queue.save_area, 0, queue.id};
  return answer(ioctl(kfd, 0xc0184b1b, arguments));
}

void walk_through(const QueueEntry &queue) {
  const volatile uint32_t &wave_data_size = ((uint32_t *)queue.save_area)[3];
  SAY("suspend_new=%d", suspend(queue.id));
  SAY("precise_memory=%d", debug(SET_FLAGS, 1));
  SAY("refresh_active=%d", refresh(queue));
  SAY("stop_wrong_ring=%d", set_percentage(queue, 0, 2 * queue.ring_size));
  CHECK(set_percentage(queue, 0, queue.ring_size));
  SAY("waves_before_refresh=%d", wave_data_size != 0);
  CHECK(refresh(queue));
  SAY("waves_after_refresh=%d", wave_data_size != 0);
  CHECK(set_percentage(queue, 100, queue.ring_size));
  our_queue(queue_new);
  SAY("suspend=%d", suspend(queue.id));
}

void churn() {
  const QueueEntry queue = our_queue(queue_new);
  for (int round = 0; round < 50; round++) {
    EXPECT(suspend(queue.id) == 1);
    EXPECT(debug(RESUME) > 0);
    usleep(100);
  }
}

int main(int, char **arguments) {
  unsigned *flags = host_array<unsigned>(2), *out = host_array<unsigned>(blocks * threads);
  LAUNCH(spin, blocks, threads, &flags[0], &flags[1], out);
  while (__atomic_load_n(&flags[0], __ATOMIC_ACQUIRE) < blocks) usleep(100);

  kfd = open("/dev/kfd", O_RDWR);
  int channel[2];
  CHECK(pipe(channel));
  uint32_t runtime[4] = {};
  const int enabled = debug(ENABLE, 0, uint64_t(runtime), sizeof runtime, channel[1]);
  SAY("enable=%d", enabled);
  if (enabled == 0) {
    SAY("state=%u", runtime[2]);
    SAY("enable_again=%d", debug(ENABLE, 0, uint64_t(runtime), sizeof runtime, channel[1]));
    strcmp(arguments[1], "churn") ? walk_through(our_queue(0)) : churn();
    CHECK(debug(DISABLE));
  }

  __atomic_store_n(&flags[1], 1, __ATOMIC_RELEASE);
  synchronize();
  for (unsigned thread = 0; thread < blocks * threads; thread++)
    EXPECT(out[thread] == 2 * (thread ^ 1) + 8 * thread);
  SAY("result=ok");
}
