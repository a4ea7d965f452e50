// Faulty: four threads share a queue, each reserving its packets in another way, and then a
// kernel traps. A launch's grid size is the number of the thread that made it.
#include "catalogue.h"

#include <pthread.h>

__global__ void nothing(int) {}
__global__ void stop(int) { __builtin_trap(); }

// More than the ring holds, so that its places are used again.
constexpr int rounds = 100;

hsa_queue_t *queue;
hsa_kernel_dispatch_packet_t model;

void publish(uint64_t index, int thread) {
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
  hsa_kernel_dispatch_packet_t packet = model;
  packet.grid_size_x = thread;
  hsa_signal_add_relaxed(gpu().pending, 1);
  char *slot = (char *)queue->base_address + index % queue->size * sizeof packet;
  memcpy(slot + 4, (const char *)&packet + 4, sizeof packet - 4);
  __atomic_store_n((uint32_t *)slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
}

uint64_t reserve_by_exchange() {
  for (;;) {
    uint64_t index = hsa_queue_load_write_index_relaxed(queue);
    if (hsa_queue_cas_write_index_scacq_screl(queue, index, index + 1) == index) return index;
  }
}

template <int Thread> void *producer(void *) {
  for (int round = 0; round < rounds; round++) {
    uint64_t last;
    if (Thread == 1) {
      publish(last = hsa_queue_add_write_index_screlease(queue, 1), Thread);
    } else if (Thread == 2) {
      publish(last = reserve_by_exchange(), Thread);
    } else if (Thread == 3) {
      last = hsa_queue_add_write_index_relaxed(queue, 3) + 2;
      for (uint64_t index = last - 2; index <= last; index++) publish(index, Thread);
    } else {
      publish(hsa_queue_add_write_index_scacquire(queue, 1), Thread);
      usleep(50);
      publish(last = hsa_queue_add_write_index_scacquire(queue, 1), Thread);
    }
    // Others ring for these packets meanwhile, and the GPU may retire them.
    usleep(round % 4 * 100 * Thread);
    hsa_signal_store_screlease(queue->doorbell_signal, last);
    usleep(Thread == 3 ? 400 : 50);
  }
  SAY("thread%d=%d", Thread, gettid());
  return nullptr;
}

int main() {
  model = PACKET(nothing, 1, 1);
  CHECK(hsa_queue_create(gpu().agent, 512, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                         UINT32_MAX, &queue));
  gpu().queue = queue;
  void *(*producers[])(void *) = {producer<1>, producer<2>, producer<3>, producer<4>};
  pthread_t threads[4];
  for (int n = 0; n < 4; n++) CHECK(pthread_create(&threads[n], nullptr, producers[n], nullptr));
  for (pthread_t thread : threads) CHECK(pthread_join(thread, nullptr));

  // Nobody has rung for this one when it runs, so it must get no stack, and not the next one's.
  auto silent = [](void *) -> void * {
    publish(hsa_queue_add_write_index_relaxed(queue, 1), 5);
    return nullptr;
  };
  CHECK(pthread_create(threads, nullptr, silent, nullptr));
  CHECK(pthread_join(threads[0], nullptr));
  SAY("last=%lu", hsa_queue_load_write_index_relaxed(queue));
  LAUNCH(stop, 1, 1, 0);
  synchronize();
}
