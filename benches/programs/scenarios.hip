// Runs one scenario on the HSA interface, and prints what it measured.
#include "catalogue.h"
#include "usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <vector>

__global__ void nothing(int) {}

// Eight wave instructions a round.
__global__ void compute(int rounds) {
  float a = 1, b = 2;
  asm volatile("1: v_add_f32 %0, %0, %1\n v_mul_f32 %1, 0.5, %1\n v_fma_f32 %0, %1, %1, %0\n"
               "v_xor_b32 %1, %0, %1\n v_lshrrev_b32 %1, 3, %1\n"
               "s_sub_u32 %2, %2, 1\n s_cmp_lg_u32 %2, 0\n s_cbranch_scc1 1b"
               : "+v"(a), "+v"(b), "+s"(rounds)::"scc");
}

hsa_executable_t load(hsa_code_object_reader_t reader) {
  hsa_executable_t executable;
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu().agent, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(executable, nullptr));
  return executable;
}

hsa_executable_t load_file(const char *path) {
  int file = open(path, O_RDONLY);
  hsa_code_object_reader_t reader;
  CHECK(hsa_code_object_reader_create_from_file(file, &reader));
  close(file);
  return load(reader);
}

void start() {
  double start = milliseconds();
  CHECK(hsa_init());
  SAY("ms=%f", milliseconds() - start);
}

std::vector<char> contents(const char *path) {
  struct stat file;
  CHECK(stat(path, &file));
  std::vector<char> bytes(file.st_size);
  EXPECT(read(open(path, O_RDONLY), bytes.data(), bytes.size()) == file.st_size);
  return bytes;
}

void load_many(const char *path, int count, bool from_memory) {
  std::vector<char> bytes = contents(path);
  gpu();
  double start = milliseconds(CLOCK_THREAD_CPUTIME_ID), heap = heap_mib();
  for (int n = 0; n < count; n++) {
    if (from_memory) {
      // No two are alike.
      memcpy(&bytes[bytes.size() / 2], &n, sizeof n);
      hsa_code_object_reader_t reader;
      CHECK(hsa_code_object_reader_create_from_memory(bytes.data(), bytes.size(), &reader));
      load(reader);
    } else {
      load_file(path);
    }
  }
  SAY("ms=%f\nmib=%f", milliseconds(CLOCK_THREAD_CPUTIME_ID) - start, heap_mib() - heap);
}

// Prints the heap, and the time of a round in the last hundredth, at a tenth of the run and at its end.
template <class Round> void long_run(unsigned rounds, Round round) {
  unsigned timed = rounds / 100;
  double start = 0;
  for (unsigned n = 1; n <= rounds; n++) {
    round(n);
    if (n + timed == rounds / 10 || n + timed == rounds) start = milliseconds(CLOCK_THREAD_CPUTIME_ID);
    if (n != rounds / 10 && n != rounds) continue;
    const char *stage = n == rounds ? "" : "early_";
    double us = (milliseconds(CLOCK_THREAD_CPUTIME_ID) - start) * 1000 / timed;
    SAY("%sus=%f\n%smib=%f", stage, us, stage, heap_mib());
  }
}

void reload(const char *path, int count) {
  std::vector<char> bytes = contents(path);
  gpu();
  long_run(count, [&](unsigned n) {
    memcpy(&bytes[bytes.size() / 2], &n, sizeof n);
    hsa_code_object_reader_t reader;
    CHECK(hsa_code_object_reader_create_from_memory(bytes.data(), bytes.size(), &reader));
    CHECK(hsa_executable_destroy(load(reader)));
    CHECK(hsa_code_object_reader_destroy(reader));
  });
}

// Calls `work` on one of 65,536 different stacks.
template <class Work>
__attribute__((noinline, disable_tail_calls)) void wander(unsigned route, int steps, Work work) {
  if (!steps) return work();
  if (route & 1) {
    wander(route >> 1, steps - 1, work);
    asm volatile("nop");
  } else {
    wander(route >> 1, steps - 1, work);
    asm volatile("nop; nop");
  }
}

// Ten million launches on four queues of HIP's size, and a million frees.
void churn() {
  hsa_kernel_dispatch_packet_t packet = PACKET(nothing, 1, 1);
  packet.completion_signal = {};
  hsa_queue_t *queues[4];
  for (hsa_queue_t *&queue : queues)
    CHECK(hsa_queue_create(gpu().agent, 16384, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                           UINT32_MAX, &queue));
  // Keeps the runtime's block alive, so that the driver is not called.
  device_array<char>(4096);
  long_run(1000000, [&](unsigned n) {
    gpu().queue = queues[n % 4];
    wander(n * 40503, 16, [&] {
      for (int launch = 0; launch < 10; launch++) submit(packet);
      CHECK(hsa_amd_memory_pool_free(device_array<char>(4096)));
    });
  });
}

clockid_t simulator_clock() {
  DIR *threads = opendir("/proc/self/task");
  while (dirent *thread = readdir(threads)) {
    char path[300], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread->d_name);
    // Linux `posix-timers.h: make_thread_cpuclock`.
    if (read(open(path, O_RDONLY), name, sizeof name - 1) > 0 && !strcmp(name, "rocr-sim\n"))
      return ~(unsigned)atoi(thread->d_name) << 3 | 6;
  }
  EXPECT(!"the simulator has a thread");
}

clockid_t simulator;
double released_ms, released_cpu_ms;

double cpu_ms_but_the_simulators() {
  return milliseconds(CLOCK_PROCESS_CPUTIME_ID) - milliseconds(simulator);
}

void say_time_to_abort(int) {
  double elapsed = milliseconds() - released_ms;
  SAY("cpu_ms=%f", cpu_ms_but_the_simulators() - released_cpu_ms);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  SAY("ms=%f\npeak_mib=%f", elapsed, usage.ru_maxrss / 1024.0);
  _exit(0);
}

// Once all the waves are resident, lets them fault.
void fault(const char *path, int waves, int buffers) {
  signal(SIGABRT, say_time_to_abort);
  for (int n = 0; n < buffers; n++) device_array<char>(4096);
  Gpu &device = gpu();
  device.executable = load_file(path);
  volatile int *control = host_array<int>(2);
  char *freed = device_array<char>(64 << 20);
  hsa_kernel_dispatch_packet_t packet = dispatch_packet("wait_then_store", waves / 4, 256);
  device_free(freed);
  Launcher<void(volatile int *, char *)>{packet}(control, freed);
  while (control[1] < waves) usleep(1000);
  simulator = simulator_clock();
  released_ms = milliseconds(), released_cpu_ms = cpu_ms_but_the_simulators();
  control[0] = 1;
  synchronize();
}

void simulate() {
  constexpr int waves = 64, rounds = 40000;
  gpu();
  double start = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
  LAUNCH(compute, waves, 64, rounds);
  synchronize();
  SAY("millions=%f", 8e-3 * waves * rounds / (milliseconds(CLOCK_PROCESS_CPUTIME_ID) - start));
}

int main(int, char **words) {
  auto asked = [&](const char *scenario) { return !strcmp(words[1], scenario); };
  if (asked("start")) start();
  if (asked("file") || asked("memory")) load_many(words[2], atoi(words[3]), asked("memory"));
  if (asked("reload")) reload(words[2], atoi(words[3]));
  if (asked("churn")) churn();
  if (asked("fault")) fault(words[2], atoi(words[3]), atoi(words[4]));
  if (asked("simulate")) simulate();
  _exit(0);
}
