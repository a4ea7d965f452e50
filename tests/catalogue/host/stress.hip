// Sixteen threads make and destroy queues, buffers and code objects while the process asks for
// dumps. Then, with them still at it, it ends as its first argument says: exit, trap or fault.
// A second argument is for a runtime that keeps a list of its queues.
#include "catalogue.h"

#include <execinfo.h>
#include <pthread.h>
#include <signal.h>

__global__ void abort_wave() { __builtin_trap(); }
__global__ void store(int *to) { to[threadIdx.x] = 1; }

const int THREADS = 16, DUMPS = 2, ROOM_FOR_QUEUES = 1024;
bool stop;
int threads_under_way;

hsa_queue_t *new_queue() {
  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu().agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue));
  return queue;
}

// ROCr 6.3 appends each new queue to a vector without a lock, and never takes one out
// (GpuAgent::QueueCreate). That corrupts the heap if the vector grows while two threads are in it.
void grow_the_runtimes_list_of_queues() {
  for (int count = 0; count <= ROOM_FOR_QUEUES; count++) CHECK(hsa_queue_destroy(new_queue()));
}

void churn_once() {
  hsa_queue_t *queue = new_queue();
  int *buffer = device_array<int>(1024);
  hsa_executable_t executable = load_kernels(gpu().agent);
  CHECK(hsa_queue_destroy(queue));
  CHECK(hsa_amd_memory_pool_free(buffer));
  CHECK(hsa_executable_destroy(executable));
}

void *churn(void *) {
  __atomic_fetch_add(&threads_under_way, 1, __ATOMIC_RELAXED);
  do churn_once();
  while (usleep(20000), !__atomic_load_n(&stop, __ATOMIC_RELAXED));
  return nullptr;
}

void dump(int number) {
  char report[32];
  snprintf(report, sizeof report, number == 1 ? "report.json" : "report.%d.json", number);
  raise(SIGQUIT);
  while (access(report, F_OK) != 0) usleep(1000);
}

// A crash once in a thousand runs must say whose it is.
void show_stack(int signal_number) {
  void *frames[40];
  backtrace_symbols_fd(frames, backtrace(frames, 40), STDERR_FILENO);
  signal(signal_number, SIG_DFL);
}

int main(int, char **argv) {
  signal(SIGSEGV, show_stack);
  // The runtime makes its own queues on first use, which is not safe from many threads at once.
  churn_once();
  if (argv[2]) grow_the_runtimes_list_of_queues();
  pthread_t threads[THREADS];
  for (pthread_t &thread : threads) pthread_create(&thread, nullptr, churn, nullptr);
  while (__atomic_load_n(&threads_under_way, __ATOMIC_RELAXED) < THREADS) usleep(1000);
  for (int number = 1; number <= DUMPS; number++) dump(number);

  if (strcmp(argv[1], "trap") == 0) LAUNCH(abort_wave, 1, 64);
  else LAUNCH(store, 1, 64, strcmp(argv[1], "fault") == 0 ? nullptr : device_array<int>(64));
  synchronize();
  __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
  CHECK(hsa_shut_down());
}
