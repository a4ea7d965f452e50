// Counts what a piece of host code executes, by single-stepping it. Virtual machines seldom have
// performance counters, and the counts do not depend on the machine's load.
#pragma once

#include <dlfcn.h>
#include <initializer_list>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

struct Steps {
  long instructions, system_calls, allocations;
};

inline Steps steps_so_far;
inline void *allocators[4];

inline void count_step(int, siginfo_t *, void *context) {
  const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const unsigned char *next = (const unsigned char *)registers[REG_RIP];
  steps_so_far.instructions++;
  // Reading the clock is a system call only where the kernel has no better clock source.
  if (next[0] == 0x0f && next[1] == 0x05 && registers[REG_RAX] != SYS_clock_gettime)
    steps_so_far.system_calls++;
  for (void *allocator : allocators) steps_so_far.allocations += allocator == next;
}

// The x86 trap flag raises SIGTRAP after each instruction of this thread.
__attribute__((noinline)) inline void set_trap_flag(long on) {
  asm volatile("lea -128(%%rsp), %%rsp; pushfq; andq $~0x100, (%%rsp); orq %0, (%%rsp); popfq;"
               "lea 128(%%rsp), %%rsp" ::"r"(on << 8) : "memory", "cc");
}

// With `counting` off it only runs `work`, on the same stack as a counted run.
template <class Work> __attribute__((noinline)) Steps count_steps(bool counting, Work work) {
  int found = 0;
  for (const char *name : {"malloc", "calloc", "realloc", "posix_memalign"})
    allocators[found++] = dlsym(RTLD_DEFAULT, name);
  struct sigaction action = {};
  action.sa_sigaction = count_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  steps_so_far = {};
  set_trap_flag(counting);
  work();
  set_trap_flag(false);
  return steps_so_far;
}
