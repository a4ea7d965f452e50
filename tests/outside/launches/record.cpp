// A tool for HSA_TOOLS_LIB that saves a program's small launches under RECORD_LAUNCHES_IN.
//
// Each gets a numbered directory: `symbol`, `packet`, `arguments`, a link named `code-object`, and
// for each pointer among the arguments `buffer-OFFSET`, the memory from there on. HIP must be told
// to finish each launch and copy before it starts the next.
#define AMD_INTERNAL_BUILD
#include <hsa_api_trace.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace {

constexpr uint64_t MOST_THREADS = 1 << 16, MOST_BYTES = 1 << 20;
// Tensile's assembly does not state the size of its arguments.
constexpr uint32_t UNSTATED_BYTES = 256;

using Image = std::shared_ptr<const std::string>;

struct Kernel {
  std::string symbol;
  uint32_t argument_bytes;
  Image image;
};

struct State {
  std::recursive_mutex lock;
  std::map<uint64_t, size_t> allocations;
  std::map<uint64_t, Image> readers, executables;
  std::map<uint64_t, Kernel> kernels;
  std::set<std::string> saved;
};

// Never destroyed: HIP frees memory after this library's destructors have run.
State &state = *new State;
CoreApiTable core;
AmdExtTable amd;

void save(const std::filesystem::path &path, const void *bytes, size_t size) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file.write((const char *)bytes, size);
}

// The bytes from `address` to the end of its allocation, or 0 if it is in none.
size_t bytes_from(uint64_t address) {
  auto after = state.allocations.upper_bound(address);
  if (after == state.allocations.begin()) return 0;
  auto [start, size] = *--after;
  return address < start + size ? start + size - address : 0;
}

void record(const hsa_kernel_dispatch_packet_t &packet) {
  std::lock_guard guard(state.lock);
  auto found = state.kernels.find(packet.kernel_object);
  uint64_t threads = uint64_t(packet.grid_size_x) * packet.grid_size_y * packet.grid_size_z;
  if (found == state.kernels.end() || threads > MOST_THREADS) return;
  const Kernel &kernel = found->second;

  // A kernel is saved again when it is given other pointers, such as an optional table.
  std::map<size_t, uint64_t> pointers;
  std::string variant = kernel.symbol;
  for (size_t offset = 0; offset + 8 <= kernel.argument_bytes; offset += 4) {
    uint64_t word;
    memcpy(&word, (const char *)packet.kernarg_address + offset, sizeof word);
    if (!bytes_from(word)) continue;
    pointers[offset] = word;
    variant += " " + std::to_string(offset);
  }
  if (pointers.empty() || !state.saved.insert(variant).second) return;

  std::filesystem::path root = getenv("RECORD_LAUNCHES_IN");
  auto directory = root / std::to_string(state.saved.size());
  std::filesystem::create_directory(directory);
  auto image = root / (std::to_string(std::hash<std::string>()(*kernel.image)) + ".co");
  if (!exists(image)) save(image, kernel.image->data(), kernel.image->size());
  create_symlink(".." / image.filename(), directory / "code-object");
  save(directory / "symbol", kernel.symbol.data(), kernel.symbol.size());
  save(directory / "packet", &packet, sizeof packet);
  save(directory / "arguments", packet.kernarg_address, kernel.argument_bytes);
  for (auto [offset, pointer] : pointers)
    save(directory / ("buffer-" + std::to_string(offset)), (const void *)pointer,
         std::min(bytes_from(pointer), MOST_BYTES));
}

void on_packets(const void *packets, uint64_t count, uint64_t, void *,
                hsa_amd_queue_intercept_packet_writer write) {
  for (uint64_t index = 0; index < count; index++) {
    auto &packet = ((const hsa_kernel_dispatch_packet_t *)packets)[index];
    if ((packet.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) record(packet);
  }
  write(packets, count);
}

hsa_status_t note_kernel(hsa_executable_t executable, hsa_executable_symbol_t symbol, void *) {
  auto get = [&](hsa_executable_symbol_info_t what, auto value) {
    core.hsa_executable_symbol_get_info_fn(symbol, what, &value);
    return value;
  };
  if (get(HSA_EXECUTABLE_SYMBOL_INFO_TYPE, 0) != HSA_SYMBOL_KIND_KERNEL) return HSA_STATUS_SUCCESS;
  std::string name(get(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, 0u), '\0');
  core.hsa_executable_symbol_get_info_fn(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.data());
  Image image = state.executables[executable.handle];
  uint32_t bytes = get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE, 0u);
  // HIP's own kernels copy and fill.
  if (image && name.rfind("__amd_rocclr", 0) != 0)
    state.kernels[get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, uint64_t())] = {
        name.substr(0, name.rfind(".kd")), bytes ? bytes : UNSTATED_BYTES, image};
  return HSA_STATUS_SUCCESS;
}

} // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  // The runtime's tables may be shorter than this header's, and give their size as `minor_id`.
  memcpy(&core, table->core_, std::min<size_t>(sizeof core, table->core_->version.minor_id));
  memcpy(&amd, table->amd_ext_, std::min<size_t>(sizeof amd, table->amd_ext_->version.minor_id));
  table->core_->hsa_queue_create_fn = [](auto agent, auto size, auto type, auto callback, auto data,
                                         auto stack, auto lds, auto queue) {
    auto status =
        amd.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, stack, lds, queue);
    return status ? status : amd.hsa_amd_queue_intercept_register_fn(*queue, on_packets, nullptr);
  };
  table->amd_ext_->hsa_amd_memory_pool_allocate_fn = [](auto pool, auto size, auto flags, auto out) {
    auto status = amd.hsa_amd_memory_pool_allocate_fn(pool, size, flags, out);
    std::lock_guard guard(state.lock);
    if (!status) state.allocations[(uint64_t)*out] = size;
    return status;
  };
  table->amd_ext_->hsa_amd_memory_pool_free_fn = [](void *pointer) {
    {
      std::lock_guard guard(state.lock);
      state.allocations.erase((uint64_t)pointer);
    }
    return amd.hsa_amd_memory_pool_free_fn(pointer);
  };
  table->core_->hsa_code_object_reader_create_from_memory_fn = [](auto bytes, auto size, auto out) {
    auto status = core.hsa_code_object_reader_create_from_memory_fn(bytes, size, out);
    std::lock_guard guard(state.lock);
    if (!status) state.readers[out->handle] = std::make_shared<std::string>((const char *)bytes, size);
    return status;
  };
  table->core_->hsa_executable_load_agent_code_object_fn = [](auto executable, auto agent,
                                                              auto reader, auto... rest) {
    std::lock_guard guard(state.lock);
    state.executables[executable.handle] = std::move(state.readers[reader.handle]);
    return core.hsa_executable_load_agent_code_object_fn(executable, agent, reader, rest...);
  };
  table->core_->hsa_executable_freeze_fn = [](auto executable, auto options) {
    auto status = core.hsa_executable_freeze_fn(executable, options);
    std::lock_guard guard(state.lock);
    return status ? status : core.hsa_executable_iterate_symbols_fn(executable, note_kernel, nullptr);
  };
  return true;
}
