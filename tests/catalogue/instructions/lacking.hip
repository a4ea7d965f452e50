// A legal instruction that the simulator does not execute.
#include "catalogue.h"

__global__ void cube(float *face) { *face = __builtin_amdgcn_cubeid(face[0], face[1], face[2]); }

int main() {
  LAUNCH(cube, 1, 1, device_array<float>(3));
  synchronize();
}
