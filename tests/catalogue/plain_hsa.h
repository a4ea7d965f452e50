// The helpers of catalogue.h on the HSA interface alone. Each GPU gets one queue, with no error
// callback.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "fat_binary.h"

struct Gpu {
  hsa_agent_t agent;
  hsa_amd_memory_pool_t memory;
  hsa_queue_t *queue;
  hsa_executable_t executable;
  hsa_signal_t pending;
};

struct Machine {
  hsa_amd_memory_pool_t host_memory;
  Gpu gpus[16];
  int gpu_count, current;
};

inline hsa_amd_memory_pool_t find_pool(hsa_agent_t agent, uint32_t flag) {
  struct Search {
    uint32_t flag;
    hsa_amd_memory_pool_t found;
  } search = {flag, {}};
  auto visit = [](hsa_amd_memory_pool_t pool, void *data) {
    Search &search = *(Search *)data;
    hsa_amd_segment_t segment;
    uint32_t flags = 0;
    CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment == HSA_AMD_SEGMENT_GLOBAL)
      CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    if (flags & search.flag) search.found = pool;
    return HSA_STATUS_SUCCESS;
  };
  CHECK(hsa_amd_agent_iterate_memory_pools(agent, visit, &search));
  return search.found;
}

inline Machine start_runtime() {
  auto visit = [](hsa_agent_t agent, void *data) {
    Machine &machine = *(Machine *)data;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU)
      machine.gpus[machine.gpu_count++] = {
          agent, find_pool(agent, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)};
    else if (!machine.host_memory.handle)
      machine.host_memory = find_pool(agent, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
    return HSA_STATUS_SUCCESS;
  };
  Machine machine = {};
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(visit, &machine));
  return machine;
}

inline Machine &machine() {
  static Machine machine = start_runtime();
  return machine;
}

inline hsa_executable_t load_kernels(hsa_agent_t agent) {
  char isa[64];
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, isa));
  size_t size = 0;
  const char *code_object = fat_binary.code_object(isa, size);
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  CHECK(hsa_code_object_reader_create_from_memory(code_object, size, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, agent, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(executable, nullptr));
  return executable;
}

inline int gpu_count() { return machine().gpu_count; }

inline void use_gpu(int index) { machine().current = index; }

// The current GPU, with its queue made and its kernels loaded.
inline Gpu &gpu() {
  EXPECT(machine().current < gpu_count());
  Gpu &gpu = machine().gpus[machine().current];
  if (!gpu.queue) {
    CHECK(hsa_queue_create(gpu.agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                           UINT32_MAX, &gpu.queue));
    CHECK(hsa_signal_create(0, 0, nullptr, &gpu.pending));
    gpu.executable = load_kernels(gpu.agent);
  }
  return gpu;
}

template <class T> T *device_array(size_t count) {
  void *array = nullptr;
  CHECK(hsa_amd_memory_pool_allocate(gpu().memory, count * sizeof(T), 0, &array));
  return (T *)array;
}

// Host memory that the current GPU can reach.
template <class T> T *host_array(size_t count) {
  void *array = nullptr;
  CHECK(hsa_amd_memory_pool_allocate(machine().host_memory, count * sizeof(T), 0, &array));
  CHECK(hsa_amd_agents_allow_access(1, &gpu().agent, nullptr, array));
  return (T *)memset(array, 0, count * sizeof(T));
}

inline void synchronize() {
  while (hsa_signal_wait_scacquire(gpu().pending, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) != 0) {
  }
}

inline void device_free(void *array) {
  synchronize();
  CHECK(hsa_amd_memory_pool_free(array));
}

template <class T> void copy(T *to, const T *from, size_t count) {
  synchronize();
  CHECK(hsa_memory_copy(to, from, count * sizeof(T)));
}

template <class T> T symbol_info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t what) {
  T value;
  CHECK(hsa_executable_symbol_get_info(symbol, what, &value));
  return value;
}

// A dispatch of the kernel with this mangled name. Its arguments are zero.
inline hsa_kernel_dispatch_packet_t dispatch_packet(const char *kernel, dim3 blocks, dim3 threads) {
  char descriptor[512];
  snprintf(descriptor, sizeof descriptor, "%s.kd", kernel);
  hsa_executable_symbol_t symbol;
  CHECK(hsa_executable_get_symbol_by_name(gpu().executable, descriptor, &gpu().agent, &symbol));
  hsa_kernel_dispatch_packet_t packet = {};
  packet.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                  HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                  HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  packet.setup = 3 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
  packet.workgroup_size_x = threads.x;
  packet.workgroup_size_y = threads.y;
  packet.workgroup_size_z = threads.z;
  packet.grid_size_x = blocks.x * threads.x;
  packet.grid_size_y = blocks.y * threads.y;
  packet.grid_size_z = blocks.z * threads.z;
  packet.kernel_object = symbol_info<uint64_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
  packet.private_segment_size =
      symbol_info<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
  packet.group_segment_size =
      symbol_info<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE);
  packet.kernarg_address = host_array<char>(4096);
  packet.completion_signal = gpu().pending;
  return packet;
}

inline void submit(const hsa_kernel_dispatch_packet_t &packet) {
  hsa_queue_t *queue = gpu().queue;
  hsa_signal_add_relaxed(gpu().pending, 1);
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
  char *slot = (char *)queue->base_address + index % queue->size * sizeof packet;
  // The first word, which holds the header, hands the packet over.
  memcpy(slot + 4, (const char *)&packet + 4, sizeof packet - 4);
  __atomic_store_n((uint32_t *)slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

template <class T> void append_argument(char *arguments, size_t &size, T value) {
  size = (size + alignof(T) - 1) / alignof(T) * alignof(T);
  memcpy(arguments + size, &value, sizeof value);
  size += sizeof value;
}

template <class Kernel> struct Launcher;
template <class... Parameters> struct Launcher<void(Parameters...)> {
  hsa_kernel_dispatch_packet_t packet;
  void operator()(Parameters... arguments) {
    [[maybe_unused]] size_t size = 0;
    (append_argument((char *)packet.kernarg_address, size, arguments), ...);
    submit(packet);
  }
};

#define PACKET(kernel, blocks, threads)                                        \
  dispatch_packet(fat_binary.kernel_name((const void *)kernel), blocks, threads)
#define LAUNCH(kernel, blocks, threads, ...)                                   \
  Launcher<decltype(kernel)>{PACKET(kernel, blocks, threads)}(__VA_ARGS__)
