// Faulty: thread (37,0,0) of block (2,1,0) divides by zero, with that exception enabled.
#include "catalogue.h"

__device__ __forceinline__ void enable_division_by_zero_exception() {
#ifdef __GFX12__
  asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_TRAP_CTRL, 2, 1), 1");
#else
  // DX10_CLAMP, which the compiler sets, would suppress the exception.
  asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 8, 1), 0\n s_nop 2\n"
               "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 14, 1), 1\n s_nop 2");
#endif
}

__global__ void invert(float *out, float zero) {
  enable_division_by_zero_exception();
  float value = zero;
  if (blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 37)
    asm volatile("v_rcp_f32 %0, %0\n s_nop 7\n s_nop 7" : "+v"(value)); // mark: fault
  out[threadIdx.x] = value;
}

int main() {
  LAUNCH(invert, dim3(4, 2), 64, device_array<float>(64), 0.0f);
  synchronize();
}
