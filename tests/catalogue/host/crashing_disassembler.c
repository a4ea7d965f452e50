// Stands where a disassembler library would, and ends or hangs the process that opens it.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void fail(void) {
  while (getenv("ROCR_TEST_DISASSEMBLER_HANGS")) pause();
  *(volatile int *)8 = 0;
}
