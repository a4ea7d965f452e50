// A plain HSA program that takes the steps named by its arguments, for tests of the agent as a
// guest in the process.
#include "catalogue.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

__global__ void abort_wave() {
  if (threadIdx.x == 3) __builtin_trap(); // mark: trap
}

__global__ void store(int *to) { to[threadIdx.x] = 1; } // mark: fault

// Each thread counts its rounds in two ways, which agree only if no stop disturbs a register.
__global__ void count_until_released(volatile int *released, int *agree, bool with_debug_traps) {
  unsigned rounds = 0, mixed = threadIdx.x;
  do {
    rounds++;
    mixed += 2654435761u;
    asm volatile("" : "+v"(rounds), "+v"(mixed));
    if (with_debug_traps) __builtin_debugtrap();
    __builtin_amdgcn_s_sleep(127);
  } while (!*released);
  agree[threadIdx.x] = mixed == threadIdx.x + rounds * 2654435761u;
}

const int THREADS = 128;
int *released, *agree;
volatile int errors_heard;
hsa_queue_t *spare_queue;
hsa_executable_t spare_executable;

void spin(bool with_debug_traps) {
  released = host_array<int>(1);
  agree = host_array<int>(THREADS);
  LAUNCH(count_until_released, 1, THREADS, released, agree, with_debug_traps);
}

void release() {
  __atomic_store_n(released, 1, __ATOMIC_RELEASE);
  synchronize();
  for (int thread = 0; thread < THREADS; thread++) EXPECT(agree[thread]);
  SAY("result=ok");
}

hsa_queue_t *new_queue(hsa_queue_type32_t type) {
  auto survive = [](hsa_status_t status, hsa_queue_t *, void *data) {
    SAY("callback=%#x %s", status, (const char *)data);
    errors_heard = errors_heard + 1;
  };
  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu().agent, 64, type, survive, (void *)"with its data", UINT32_MAX,
                         UINT32_MAX, &queue));
  return queue;
}

void survive_a_trap() {
  int before = errors_heard;
  gpu().queue = new_queue(HSA_QUEUE_TYPE_MULTI);
  LAUNCH(abort_wave, 1, 64);
  while (errors_heard == before) usleep(1000);
}

// The runtime's copy kernel, on the runtime's own queue, writes outside every aperture.
void fail_on_the_internal_queue() {
  CHECK(hsa_amd_memory_async_copy((void *)(0x4000ull << 48), gpu().agent, device_array<int>(64),
                                  gpu().agent, 256, 0, nullptr, gpu().pending));
}

void fork_and_wait(bool with_sigquit) {
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    if (with_sigquit) raise(SIGQUIT);
    exit(7);
  }
  int status;
  EXPECT(waitpid(child, &status, 0) == child);
  SAY("%s=%d", WIFEXITED(status) ? "child_status" : "child_signal",
      WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

void handle_signals() {
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t *info, void *) {
    const char *line = info->si_signo == SIGQUIT ? "handled=quit\n" : "handled=abort\n";
    EXPECT(write(STDOUT_FILENO, line, strlen(line)) > 0);
  };
  sigaction(SIGQUIT, &action, nullptr);
  sigaction(SIGABRT, &action, nullptr);
}

// As a profiler does, from the library that the test puts beside the agent.
void start_sampling() {
  void *tool = dlopen(getenv("OTHER_TOOL"), RTLD_NOW);
  EXPECT(tool);
  gpu();
  ((void (*)())dlsym(tool, "start_sampling"))();
}

// The driver does not let a runtime start again while an earlier one's queue exists.
void shut_down() {
  if (Gpu &gpu = machine().gpus[0]; gpu.queue) {
    CHECK(hsa_queue_destroy(gpu.queue));
    CHECK(hsa_signal_destroy(gpu.pending));
  }
  CHECK(hsa_shut_down());
}

// Loads the kernels again from a copy, which it then wipes.
void load_from_freed_memory() {
  char isa[64];
  CHECK(hsa_agent_get_info(gpu().agent, HSA_AGENT_INFO_NAME, isa));
  size_t size = 0;
  const char *original = fat_binary.code_object(isa, size);
  void *copy = memcpy(malloc(size), original, size);
  hsa_code_object_reader_t reader;
  CHECK(hsa_code_object_reader_create_from_memory(copy, size, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &gpu().executable));
  CHECK(hsa_executable_load_agent_code_object(gpu().executable, gpu().agent, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(gpu().executable, nullptr));
  CHECK(hsa_code_object_reader_destroy(reader));
  explicit_bzero(copy, size);
  free(copy);
}

void break_stderr() {
  int ends[2];
  EXPECT(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
}

void take(const char *step) {
  auto is = [&](const char *name) { return strcmp(step, name) == 0; };
  char line[16];
  if (is("start")) gpu();
  else if (is("shut-down")) shut_down();
  else if (is("restart")) machine() = start_runtime();
  else if (is("next-gpu")) use_gpu(machine().current + 1);
  else if (is("first-gpu")) use_gpu(0);
  else if (is("spin")) spin(false);
  else if (is("spin-on-debug-traps")) spin(true);
  else if (is("release")) release();
  else if (is("trap")) LAUNCH(abort_wave, 1, 64);
  else if (is("fault")) LAUNCH(store, 1, 64, nullptr);
  else if (is("survive-a-trap")) survive_a_trap();
  else if (is("cooperate")) gpu().queue = new_queue(HSA_QUEUE_TYPE_COOPERATIVE);
  else if (is("internal-error")) fail_on_the_internal_queue();
  else if (is("make-spares")) spare_queue = new_queue(HSA_QUEUE_TYPE_MULTI), spare_executable = load_kernels(gpu().agent);
  else if (is("destroy-queue")) { CHECK(hsa_queue_destroy(spare_queue)); }
  else if (is("destroy-executable")) { CHECK(hsa_executable_destroy(gpu().executable)); }
  else if (is("load-and-free")) load_from_freed_memory();
  else if (is("sample")) start_sampling();
  else if (is("fork")) fork_and_wait(false);
  else if (is("fork-quit")) fork_and_wait(true);
  else if (is("handle-signals")) handle_signals();
  else if (is("quit")) raise(SIGQUIT);
  else if (is("abort")) abort();
  else if (is("exit")) exit(0);
  else if (is("close-stderr")) close(STDERR_FILENO);
  else if (is("break-stderr")) break_stderr();
  else if (is("leave-directory")) { EXPECT(chdir("/") == 0); }
  else if (is("read")) (void)!fgets(line, sizeof line, stdin);
  else if (is("hang")) for (;;) pause();
  else EXPECT(!"a known step");
}

extern "C" int run_steps(int count, char **steps) {
  for (int i = 0; i < count; i++) {
    SAY("step=%s", steps[i]);
    take(steps[i]);
  }
  return 0;
}

int main(int argc, char **argv) { return run_steps(argc - 1, argv + 1); }
