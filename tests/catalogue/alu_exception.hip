// Faulty: thread (37,0,0) of block (2,1,0) divides by zero, with that exception enabled.
#include "catalogue.h"

__global__ void invert(float *out, float zero) {
  float value = zero;
  if (blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37)
    asm volatile("v_rcp_f32 %0, %0\n s_nop 7\n s_nop 7" : "+v"(value)); // mark: fault
  out[threadIdx.x] = value;
}

// clang has no option for the enables, and a gfx12 wave may not set them itself, so this edits the
// kernel descriptor (LLVM's AMDGPUUsage: COMPUTE_PGM_RSRC1 and RSRC2).
extern "C" __device__ unsigned descriptor[16] asm("_Z6invertPff.kd");
__global__ void enable_the_exception() {
#ifndef __GFX12__
  descriptor[12] &= ~(1u << 21); // DX10_CLAMP would suppress it.
#endif
  descriptor[13] |= 1u << 26;
}

int main() {
  LAUNCH(enable_the_exception, 1, 1);
  synchronize();
  LAUNCH(invert, dim3(4, 2), 64, device_array<float>(64), 0.0f);
  synchronize();
}
