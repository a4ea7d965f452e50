// Runs one instruction, restarts the runtime, and runs another at the same address. Nothing is
// loaded, so nothing invalidates the instruction cache: the runtime starts its copy kernels so too.
#include "catalogue.h"

const uint32_t END_PROGRAM = 0xbf810000, TRAP = 0xbf920002;
const uint64_t SVM_GPU_EXEC = 7; // Newer than the headers.

struct alignas(4096) {
  struct {
    uint64_t segment_sizes[2], code_offset = 256, rest[29];
  } descriptor;
  uint32_t code[2];
} kernel;

void run(uint32_t instruction) {
  machine() = start_runtime();
  Gpu &gpu = machine().gpus[0];
  kernel.code[0] = instruction, kernel.code[1] = END_PROGRAM;
  hsa_amd_svm_attribute_pair_t access[] = {
      {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, gpu.agent.handle}, {SVM_GPU_EXEC, true}};
  CHECK(hsa_amd_svm_attributes_set(&kernel, sizeof kernel, access, 2));
  auto on_error = [](hsa_status_t, hsa_queue_t *, void *) {
    SAY("result=trapped");
    _exit(0);
  };
  CHECK(hsa_queue_create(gpu.agent, 64, HSA_QUEUE_TYPE_MULTI, on_error, nullptr, 0, 0, &gpu.queue));
  CHECK(hsa_signal_create(0, 0, nullptr, &gpu.pending));
  hsa_kernel_dispatch_packet_t packet = {HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, 1, 1, 1, 0, 1, 1, 1};
  packet.kernel_object = (uint64_t)&kernel;
  packet.completion_signal = gpu.pending;
  submit(packet);
  synchronize();
  CHECK(hsa_queue_destroy(gpu.queue));
  CHECK(hsa_shut_down());
}

int main() {
  machine();
  CHECK(hsa_shut_down());
  run(END_PROGRAM);
  run(TRAP);
  SAY("result=ended");
}
