// Times a batch of HIP or HSA calls for each line of its input, so that several such processes can
// take turns. Usage: host_calls LIVE_BUFFERS
#include "catalogue.h"
#include "ledger/single_step.h"

#include <algorithm>
#include <execinfo.h>
#include <hsa/hsa.h>
#include <time.h>
#include <vector>

#define FRAME __attribute__((noinline, disable_tail_calls))

constexpr int batch = 400, batches_a_turn = 5;
// HIP adds eight frames to those of a call site.
constexpr int frames_at_a_site = 24;

__global__ void nothing(int *, int) {}

template <int Site> FRAME void site() { nothing<<<1, 64>>>(nullptr, Site); }
template <int Path> FRAME void path(int n) {
  (n & 2 ? n & 4 ? site<0> : site<1> : n & 4 ? site<2> : site<3>)();
  asm volatile("" ::"r"(Path));
}

// Eight different stacks, in turn.
FRAME void launch(int n) { (n & 1 ? path<0> : path<1>)(n); }

// The agent copies launches' arguments when the host may wait for them.
hipEvent_t event;
FRAME void launch_and_record(int n) {
  launch(n);
  CHECK(hipEventRecord(event, nullptr));
}

hsa_signal_t plain_signal;
FRAME void store(int n) { hsa_signal_store_screlease(plain_signal, n); }

std::vector<void *> buffers;
size_t chosen[batch];
FRAME void release(int n) { CHECK(hipFree(buffers[chosen[n]])); }
FRAME void allocate(int n) { CHECK(hipMalloc(&buffers[chosen[n]], 4096)); }

// The thread's own time leaves out the simulator's thread, and whatever else the machine runs.
double thread_ns() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

// Nanoseconds for each call, or else instructions.
FRAME double cost(void (*call)(int), int calls, bool counting) {
  double elapsed;
  Steps steps = count_steps(counting, [&] {
    double start = counting ? 0 : thread_ns();
    for (int n = 0; n < calls; n++) call(n);
    // So that the copying of the batch's arguments is counted.
    if (call == launch && !counting) CHECK(hipEventRecord(event, nullptr));
    elapsed = counting ? 0 : thread_ns() - start;
  });
  return (counting ? steps.instructions : elapsed) / calls;
}

FRAME void turn(const char *request) {
  bool counting = strstr(request, "count");
  std::vector<double> first, second;
  // When counting, the last batch alone is stepped, and the others warm it up.
  for (int left = batches_a_turn; left--;) {
    bool stepped = counting && !left;
    int calls = stepped ? 8 : batch;
    if (stepped) first.clear(), second.clear();
    if (strstr(request, "launch") || strstr(request, "record")) {
      first.push_back(cost(strstr(request, "record") ? launch_and_record : launch, calls, stepped));
      synchronize();
    } else if (strstr(request, "store")) {
      first.push_back(cost(store, stepped ? 100 : 50 * batch, stepped));
    } else {
      size_t stride = buffers.size() / batch;
      for (int n = 0; n < batch; n++) chosen[n] = n * 7 % batch * stride + random() % stride;
      second.push_back(cost(release, calls, stepped));
      first.push_back(cost(allocate, calls, stepped));
    }
  }
  for (std::vector<double> *costs : {&first, &second}) {
    std::sort(costs->begin(), costs->end());
    if (!costs->empty()) printf("%f ", (*costs)[costs->size() / 2]);
  }
  SAY("%s", "");
}

FRAME void serve() {
  // Below this come turn, cost, count_steps, launch, path and site.
  void *frames[64];
  if (backtrace(frames, 64) + 6 < frames_at_a_site) return serve();
  for (char request[64]; fgets(request, sizeof request, stdin);) turn(request);
}

int main(int, char **arguments) {
  buffers.resize(atol(arguments[1]));
  for (void *&buffer : buffers) CHECK(hipMalloc(&buffer, 4096));
  CHECK(hipEventCreate(&event));
  CHECK(hsa_signal_create(0, 0, nullptr, &plain_signal));
  // HIP's pools of signals and kernel arguments are paged in by the first lap of its ring.
  for (int n = 0; n < 20000; n++) launch(n);
  synchronize();
  serve();
  _exit(0);
}
