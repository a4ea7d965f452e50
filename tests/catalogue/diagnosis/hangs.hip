// Programs that stop making progress, or only seem to. The argument names one. Each goes on when a
// line arrives on standard input, and checks its result.
#include "catalogue.h"

void wait_for_line() {
  SAY("ready=1");
  while (getchar() > '\n') {
  }
}

// Lets the host see that this many threads are running.
__device__ void arrive(int *arrived) {
  __hip_atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

void await(const int *arrived, int count) {
  while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < count) usleep(1000);
  usleep(20000);
}

__global__ void consume(int *arrived, volatile int *flag, unsigned *turns) {
  arrive(arrived);
  unsigned count = 1;
  while (*flag != 42) count += 2; // mark: spin
  turns[blockIdx.x * 128 + threadIdx.x] = count;
}

__global__ void rendezvous(int *arrived, int *lock, unsigned *passed) {
  arrive(arrived);
  if (threadIdx.x == 200)
    while (__hip_atomic_exchange(lock, 7, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM) != 42) {} // mark: lock
  __syncthreads(); // mark: barrier
  passed[threadIdx.x] = 1;
}

template <class Launch> void stall_on_word(Launch launch) {
  int *arrived = host_array<int>(1), *word = host_array<int>(4) + 3;
  unsigned *odd = host_array<unsigned>(256);
  *word = 7;
  SAY("address=%p", word);
  launch(arrived, word, odd);
  await(arrived, 256);
  wait_for_line();
  __atomic_store_n(word, 42, __ATOMIC_RELEASE);
  synchronize();
  for (int index = 0; index < 256; index++) EXPECT(odd[index] % 2 == 1);
}

// Queue 1 spins on a flag, and queue 2 waits for that kernel; or else for a signal of the host's.
void stall_on_signal(bool behind_kernel) {
  int *arrived = host_array<int>(1), *flag = host_array<int>(1);
  hsa_signal_t awaited = gpu().pending, done;
  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu().agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                         UINT32_MAX, &queue));
  CHECK(hsa_signal_create(1, 0, nullptr, &done));
  if (behind_kernel) {
    LAUNCH(consume, 1, 64, arrived, flag, host_array<unsigned>(64)); // mark: producer
    await(arrived, 64);
  } else {
    CHECK(hsa_signal_create(3, 0, nullptr, &awaited));
  }
  auto *barrier = (hsa_barrier_and_packet_t *)queue->base_address;
  hsa_queue_add_write_index_relaxed(queue, 1);
  memset((char *)barrier + 2, 0, sizeof *barrier - 2);
  barrier->dep_signal[2] = awaited;
  barrier->completion_signal = done;
  __atomic_store_n(&barrier->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, 0);
  SAY("signal=%#lx\nqueue=%lu\nproducer_queue=%lu", awaited.handle, queue->id, gpu().queue->id);
  wait_for_line();
  __atomic_store_n(flag, 42, __ATOMIC_RELEASE);
  if (!behind_kernel) hsa_signal_store_screlease(awaited, 0);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {
  }
}

constexpr unsigned MULTIPLIER = 1664525, INCREMENT = 1013904223;

// It polls a word too, but its loop would end without that.
__global__ void grind(int *arrived, volatile int *stop, unsigned long limit, unsigned *results) {
  arrive(arrived);
  unsigned state = threadIdx.x, turn = 0;
  for (unsigned long left = limit; left > 0 && !*stop; left--, turn++) state = state * MULTIPLIER + INCREMENT;
  results[2 * threadIdx.x] = turn;
  results[2 * threadIdx.x + 1] = state;
}

void slow() {
  int *arrived = host_array<int>(1), *stop = host_array<int>(1);
  unsigned *results = host_array<unsigned>(256);
  LAUNCH(grind, 1, 128, arrived, stop, 1ul << 60, results);
  await(arrived, 128);
  wait_for_line();
  __atomic_store_n(stop, 1, __ATOMIC_RELEASE);
  synchronize();
  for (unsigned thread = 0; thread < 128; thread++) {
    // The generator's state after so many turns, by repeated squaring.
    unsigned state = thread, multiplier = MULTIPLIER, increment = INCREMENT;
    for (unsigned turns = results[2 * thread]; turns; turns /= 2) {
      if (turns % 2) state = state * multiplier + increment;
      increment *= multiplier + 1;
      multiplier *= multiplier;
    }
    EXPECT(results[2 * thread] > 0 && results[2 * thread + 1] == state);
  }
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("spin")) stall_on_word([](auto... words) { LAUNCH(consume, 2, 128, words...); });
  if (is("barrier")) stall_on_word([](auto... words) { LAUNCH(rendezvous, 1, 256, words...); });
  if (is("signal") || is("chain")) stall_on_signal(is("chain"));
  if (is("slow")) slow();
  if (is("idle")) gpu(), wait_for_line();
  SAY("result=ok");
}
