// Faulty: writes to memory that exists, but that this GPU may not write. For plain HSA only.
#include "catalogue.h"

__global__ void store(unsigned *target) { *target = 1; }

int main(int, char **arguments) {
  unsigned *target;
  if (!strcmp(arguments[1], "other-gpu")) {
    use_gpu(1);
    target = device_array<unsigned>(1);
    use_gpu(0);
  } else {
    target = (unsigned *)aligned_alloc(4096, 4096);
  }
  SAY("address=%p", target);
  LAUNCH(store, 1, 1, target);
  synchronize();
}
