// Healthy: reaches checkpoint() with its allocator's lock held, which a report needs. With an
// argument the main thread has it; else another does, until a debugger sets `released`.
#include "catalogue.h"

#include <pthread.h>

pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
volatile int held, released;

extern "C" void *__libc_calloc(size_t, size_t);
extern "C" void *calloc(size_t count, size_t size) noexcept {
  pthread_mutex_lock(&heap);
  void *memory = __libc_calloc(count, size);
  pthread_mutex_unlock(&heap);
  return memory;
}

__global__ void nothing() {}

__attribute__((noinline)) void checkpoint() { asm volatile(""); }

__attribute__((noinline)) void releasing() { asm volatile("nop"); }

void *hold(void *) {
  pthread_mutex_lock(&heap);
  for (held = 1; !released;) usleep(1000);
  releasing();
  pthread_mutex_unlock(&heap);
  return nullptr;
}

int main(int argc, char **) {
  LAUNCH(nothing, 1, 1);
  synchronize();
  if (argc > 1) {
    pthread_mutex_lock(&heap);
    checkpoint();
    pthread_mutex_unlock(&heap);
  } else {
    pthread_t holder;
    pthread_create(&holder, nullptr, hold, nullptr);
    while (!held) usleep(1000);
    checkpoint();
    pthread_join(holder, nullptr);
  }
  LAUNCH(nothing, 1, 1);
  synchronize();
  SAY("result=ok");
}
