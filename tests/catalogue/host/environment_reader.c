// A library that is initialised before the agent, and is in the middle of reading the environment
// when the agent's constructor runs, as a thread that it had started could be.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;
static char **seen, *copy[4096];
static size_t size;

__attribute__((constructor)) static void begin(void) {
  // From now on the array is on the heap, where setenv reallocates it.
  setenv("READER", "1", 1);
  for (seen = environ; seen[size++];) {}
  memcpy(copy, seen, size * sizeof *seen);
}

__attribute__((destructor)) static void end(void) {
  printf("array=%s\n", memcmp(copy, seen, size * sizeof *seen) ? "changed" : "intact");
  printf("tools=%s\n", getenv("HSA_TOOLS_LIB"));
}
