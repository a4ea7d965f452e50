// A program that is unusual in the ways that its arguments name, one step after the other. A step
// whose name ends in a colon takes the next one with it. It prints the same with and without the
// agent, but for the lines that start with "stack".
#include "catalogue.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>

__global__ void store(int *to) { to[threadIdx.x] = 1; } // mark: fault
__global__ void abort_wave() { __builtin_trap(); } // mark: trap

int *buffer;
char **next_step;
void take_next_step();

void launch() {
  if (!buffer) buffer = device_array<int>(64);
  LAUNCH(store, 1, 64, buffer);
  synchronize();
}

pthread_t start_thread(void (*body)(), size_t stack_size = 1 << 20) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, stack_size));
  auto run = [](void *body) -> void * { return ((void (*)())body)(), nullptr; };
  CHECK(pthread_create(&thread, &attributes, run, (void *)body));
  return thread;
}

// The loader's lock.

void (*on_open)(), (*on_close)();
extern "C" void in_constructor() { if (on_open) on_open(); }
extern "C" void in_destructor() { if (on_close) on_close(); }

void *open_plugin(const char *name = getenv("PLUGIN")) {
  void *plugin = dlopen(name, RTLD_NOW);
  EXPECT(plugin);
  return plugin;
}

void block_the_loader() {
  static volatile bool is_blocked;
  on_open = [] { for (is_blocked = true;;) pause(); };
  start_thread([] { open_plugin(); });
  while (!is_blocked) usleep(1000);
}

// As HIP does for a library that has kernels, until standard input has a line or ends.
void open_and_close_plugins() {
#ifdef CATALOGUE_PLAIN_HSA
  static hsa_executable_t kernels;
  on_open = [] { kernels = load_kernels(gpu().agent); };
  on_close = [] { CHECK(hsa_executable_destroy(kernels)); };
#endif
  static volatile bool stop;
  pthread_t thread = start_thread([] { while (!stop) dlclose(open_plugin()); });
  SAY("step=read");
  getchar();
  stop = true;
  pthread_join(thread, nullptr);
}

// The stack.

// Runs the next step as a coroutine of a new thread, on a stack that shows how much was used.
void measure_stack() {
  pthread_join(start_thread([] {
    const size_t size = 1 << 20;
    char *stack = (char *)memset(malloc(size), 0x5a, size), *lowest = stack;
    const char *step = *next_step;
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = {stack, 0, size};
    inner.uc_link = &outer;
    makecontext(&inner, take_next_step, 0);
    swapcontext(&outer, &inner);
    while (*lowest == 0x5a) lowest++;
    SAY("stack %s=%td", step, stack + size - lowest);
  }), nullptr);
}

// Memory.

bool refuses_the_agent;
uintptr_t agent_start, agent_end;

bool is_refused(void *caller) {
  return refuses_the_agent && (uintptr_t)caller - agent_start < agent_end - agent_start;
}

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) noexcept {
  return is_refused(__builtin_return_address(0)) ? nullptr : __libc_malloc(size);
}
void *calloc(size_t count, size_t size) noexcept {
  return is_refused(__builtin_return_address(0)) ? nullptr : __libc_calloc(count, size);
}
void *realloc(void *block, size_t size) noexcept {
  return is_refused(__builtin_return_address(0)) ? nullptr : __libc_realloc(block, size);
}
}

// Every allocation of the agent's fails from now on. A real limit would first stop the simulator.
void refuse_the_agent_memory() {
  char line[4200];
  for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
    if (strstr(line, "r-xp") && strstr(line, "librocr_debug_agent64"))
      EXPECT(sscanf(line, "%lx-%lx", &agent_start, &agent_end) == 2);
  refuses_the_agent = true;
}

void set_limit(int resource, rlim_t limit) {
  rlimit both = {limit, limit};
  CHECK(setrlimit(resource, &both));
}

void limit_address_space() {
  long pages;
  EXPECT(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
  set_limit(RLIMIT_AS, pages * 4096 + (1 << 20));
}

// Descriptors.

const int INPUT_SIZE = 1000;
int inputs[64], input_count;

int open_input() {
  char contents[INPUT_SIZE] = {};
  int file = open(".", O_TMPFILE | O_RDWR, 0600);
  EXPECT(pwrite(file, contents, INPUT_SIZE, 0) == INPUT_SIZE);
  return file;
}

void reuse_all_descriptors() {
  for (int file = 3; file < 64; file++) close(file);
  while (input_count < 40) inputs[input_count++] = open_input();
}

// Leaves the runtime its own, so that the GPU still works.
void reuse_the_agents_descriptors() {
  for (int file = 3; file < 64; file++) {
    char path[32], target[4096] = {};
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (readlink(path, target, sizeof target - 1) < 0) continue;
    const char *agents[] = {"pipe:", "rocr-debug-reply", "librocr_debug_agent64", "/mem"};
    for (const char *name : agents)
      if (const char *found = strstr(target, name); found && strncmp(found, "/memfd", 6)) {
        int input = open_input();
        inputs[input_count++] = dup2(input, file);
        close(input);
        break;
      }
  }
}

void check_inputs() {
  for (int index = 0; index < input_count; index++) {
    char contents[2 * INPUT_SIZE], zeros[INPUT_SIZE] = {};
    EXPECT(pread(inputs[index], contents, sizeof contents, 0) == INPUT_SIZE);
    EXPECT(memcmp(contents, zeros, INPUT_SIZE) == 0 && lseek(inputs[index], 0, SEEK_CUR) == 0);
  }
  SAY("inputs=intact");
}

void use_up_descriptors() {
  set_limit(RLIMIT_NOFILE, 64);
  while (open("/dev/null", O_RDONLY) >= 0) {}
}

// Signals and children.

// As crash reporters do: call the handler before ours, or else take the default action.
void chain_abort() {
  static struct sigaction before;
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int number, siginfo_t *info, void *context) {
    if (before.sa_handler == SIG_DFL) signal(number, SIG_DFL), raise(number);
    else before.sa_sigaction(number, info, context);
    SAY("handler=finished");
  };
  sigaction(SIGABRT, &action, &before);
}

void with_cancellation_pending() {
  // For a relative name the agent must read the memory map, and reading is a cancellation point.
  EXPECT(chdir(getenv("PLUGIN_DIRECTORY")) == 0);
  static void *plugin = open_plugin("./libplugin.so");
  void *result;
  pthread_join(start_thread([] {
    pthread_cancel(pthread_self());
    ((void (*)(void (*)()))dlsym(plugin, "call"))(take_next_step);
    pthread_testcancel();
  }), &result);
  SAY("cancelled=%d", result == PTHREAD_CANCELED);
}

const char *SHOW_SIGNALS = "exec grep -E 'SigIgn|SigBlk' /proc/self/status";

void fork_and_exec() {
  pid_t child = fork();
  if (child == 0) execl("/bin/sh", "sh", "-c", SHOW_SIGNALS, nullptr);
  waitpid(child, nullptr, 0);
}

// Stops two allocating threads by signal, one after the other, as a garbage collector does.
void collect_garbage() {
#ifdef CATALOGUE_PLAIN_HSA
  static sem_t stopped;
  static volatile int round;
  static volatile bool done;
  sem_init(&stopped, 0, 0);
  signal(SIGUSR1, [](int) {
    int mine = round;
    for (sem_post(&stopped); round == mine;) usleep(50);
  });
  pthread_t threads[] = {start_thread([] { while (!done) CHECK(hsa_amd_memory_pool_free(device_array<int>(1))); }),
                         start_thread([] { while (!done) hsa_amd_agents_allow_access(1, &gpu().agent, nullptr, buffer); })};
  for (; round < 2000; round = round + 1, usleep(300))
    for (pthread_t thread : threads) pthread_kill(thread, SIGUSR1), sem_wait(&stopped);
  done = true;
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
#endif
}

void use_a_small_signal_stack() {
  static char bytes[2048];
  stack_t stack = {bytes, 0, sizeof bytes};
  CHECK(sigaltstack(&stack, nullptr));
}

void set_a_long_variable() {
  static char value[200 << 10];
  setenv("LONG", (char *)memset(value, 'x', sizeof value - 1), 1);
}

#ifdef THREAD_LOCAL_BYTES
thread_local char thread_private[THREAD_LOCAL_BYTES];
#endif

volatile int child_signals;

void take_next_step() {
  const char *step = *next_step++;
  auto is = [&](const char *name) { return strcmp(step, name) == 0; };
  if (is("start")) gpu_count();
  else if (is("launch")) launch();
  else if (is("enqueue")) LAUNCH(store, 1, 64, buffer);
  else if (is("allocate")) for (int i = 0; i < 200; i++) device_free(device_array<int>(1));
  else if (is("hoard")) for (int i = 0; i < 40000; i++) device_array<int>(1);
  else if (is("fault")) LAUNCH(store, 1, 64, nullptr), synchronize();
  else if (is("fault-in-many-waves")) LAUNCH(store, 64, 256, nullptr), synchronize();
  else if (is("trap")) LAUNCH(abort_wave, 1, 64), synchronize();
  else if (is("read")) SAY("step=read"), getchar();
  else if (is("in-constructor:")) on_open = take_next_step, open_plugin();
  else if (is("in-destructor:")) on_close = take_next_step, dlclose(open_plugin());
  else if (is("block-the-loader")) block_the_loader();
  else if (is("open-and-close-plugins")) open_and_close_plugins();
  else if (is("measure-stack:")) measure_stack();
  else if (is("on-16-KiB:")) pthread_join(start_thread(take_next_step, 16 << 10), nullptr);
  else if (is("refuse-the-agent-memory")) refuse_the_agent_memory();
  else if (is("limit-address-space")) limit_address_space();
  else if (is("limit-processes")) set_limit(RLIMIT_NPROC, 1);
  else if (is("reuse-all-descriptors")) reuse_all_descriptors();
  else if (is("reuse-the-agents-descriptors")) reuse_the_agents_descriptors();
  else if (is("check-inputs")) check_inputs();
  else if (is("use-up-descriptors")) use_up_descriptors();
  else if (is("make-stderr-non-blocking")) fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
  else if (is("become-undumpable")) prctl(PR_SET_DUMPABLE, 0);
  else if (is("chain-abort")) chain_abort();
  else if (is("send-abort")) kill(getpid(), SIGABRT), sleep(1);
  else if (is("cancelled:")) with_cancellation_pending();
  else if (is("fork-and-exec")) fork_and_exec();
  else if (is("spawn")) { EXPECT(system(SHOW_SIGNALS) == 0); }
  else if (is("count-children")) signal(SIGCHLD, [](int) { child_signals = child_signals + 1; });
  else if (is("look-for-children")) usleep(300000), SAY("children=%d %d", child_signals, waitpid(-1, nullptr, WNOHANG | __WALL));
  else if (is("adopt-orphans")) prctl(PR_SET_CHILD_SUBREAPER, 1);
  else if (is("collect-garbage")) collect_garbage();
  else if (is("use-a-small-signal-stack")) use_a_small_signal_stack();
  else if (is("set-a-long-variable")) set_a_long_variable();
  else if (is("exit-at-once")) _exit(0);
  else EXPECT(!"a known step");
}

int main(int, char **argv) {
  for (next_step = argv + 1; *next_step;) take_next_step();
  SAY("result=ok");
}
