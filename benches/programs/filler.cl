// Code and debug info in bulk. Its symbols are local, so it can be linked in many times over.
static inline float step(float value, int n) {
  float scaled = value * n;
  return scaled * scaled + value;
}

#define STEP data[n] = step(data[n + 1], n), n += 3;
#define TEN(x) x x x x x x x x x x
#define NAMED(number)                                                          \
  __attribute__((used)) static void filler_##number(global float *data, int n) { TEN(STEP) }
#define NUMBERED(number) NAMED(number)
#define ONE NUMBERED(__COUNTER__)
#define EIGHT ONE ONE ONE ONE ONE ONE ONE ONE

EIGHT EIGHT EIGHT EIGHT EIGHT EIGHT EIGHT EIGHT
