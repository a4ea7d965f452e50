// The time and the memory that the program has used.
#pragma once

#include <stdio.h>
#include <time.h>

inline double milliseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

// Leaves out files, and the simulated GPU's memory, which is shared.
inline double heap_mib() {
  FILE *status = fopen("/proc/self/status", "r");
  double kib = 0;
  for (char line[256]; fgets(line, sizeof line, status);) sscanf(line, "RssAnon: %lf", &kib);
  fclose(status);
  return kib / 1024;
}
