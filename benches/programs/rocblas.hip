// Has rocBLAS load all its kernels, which it does from memory.
#include "catalogue.h"
#include "usage.h"

extern "C" void rocblas_initialize();

int main() {
  device_array<char>(1);
  double start = milliseconds(CLOCK_PROCESS_CPUTIME_ID), heap = heap_mib();
  rocblas_initialize();
  SAY("ms=%f\nmib=%f", milliseconds(CLOCK_PROCESS_CPUTIME_ID) - start, heap_mib() - heap);
  _exit(0);
}
