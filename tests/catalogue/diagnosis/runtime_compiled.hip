// Faulty: a kernel that hiprtc compiles, and that exists only in memory, stores through null.
#include "truth.h"

extern "C" {
int hiprtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                        const char **headers, const char **header_names);
int hiprtcCompileProgram(void *program, int option_count, const char **options);
int hiprtcGetCodeSize(void *program, size_t *size);
int hiprtcGetCode(void *program, char *code);
hipError_t hipModuleLoadData(void **module, const void *image);
hipError_t hipModuleGetFunction(void **function, void *module, const char *name);
hipError_t hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, unsigned shared, hipStream_t, void **arguments, void **);
}

const char SOURCE[] = R"(extern "C" __global__ void fused(float *out, int count) {
  if (threadIdx.x == count)
    out[threadIdx.x] = 1;
})";

int main() {
  void *program, *module, *function;
  const char *options[] = {"-g"};
  size_t size;
  use_gpu(0);
  CHECK(hiprtcCreateProgram(&program, SOURCE, "fused.cu", 0, nullptr, nullptr));
  CHECK(hiprtcCompileProgram(program, 1, options));
  CHECK(hiprtcGetCodeSize(program, &size));
  char *code = (char *)malloc(size);
  CHECK(hiprtcGetCode(program, code));
  CHECK(hipModuleLoadData(&module, code));
  free(memset(code, 0, size));
  CHECK(hipModuleGetFunction(&function, module, "fused"));
  float *out = nullptr;
  int count = 41;
  void *arguments[] = {&out, &count};
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr)); // mark: launch
  synchronize();
}
