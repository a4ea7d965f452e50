// What the programs for --check share.
#pragma once

#include "catalogue.h"

#include <initializer_list>

extern "C" __attribute__((weak)) void rocr_debug_declare_block(const void *, size_t, const char *);
extern "C" __attribute__((weak)) void rocr_debug_release_block(const void *);

template <class Make> auto *uploaded(int count, Make make) {
  auto *values = new decltype(make(0))[count];
  for (int index = 0; index < count; index++) values[index] = make(index);
  auto *array = device_array<decltype(make(0))>(count);
  copy(array, values, count);
  return array;
}

struct Case {
  const char *name;
  void (*run)();
};
#define CASE(name) Case{#name, name}

// Its last line is left in the stream's buffer, for `exit` to write.
inline void run_case(int argc, char **argv, std::initializer_list<Case> cases) {
  EXPECT(argc > 1);
  for (Case each : cases) {
    if (strcmp(each.name, argv[1]) != 0) continue;
    each.run();
    synchronize();
    printf("ended=%s\n", each.name);
    return;
  }
  EXPECT(!"such a case");
}
