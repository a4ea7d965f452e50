// Repeats a launch that record.cpp saved, with one pointer spoilt. Usage: replay LAUNCH OFFSET SPOIL
//
// OFFSET is the pointer's place among the arguments' bytes, and SPOIL one of
//   null, freed, host
//   short BYTES            only so many bytes are left before the buffer's end
//   index AT WIDTH VALUE   the WIDTH bytes at byte AT of the buffer hold VALUE
//   shrinking              healthy, and then ever shorter, until the launch faults
//   fitted SIZES...        a launch for each list of OFFSET=BYTES,..., with buffers of just those sizes
// Before a launch it prints `buffer=OFFSET POINTER BYTES START` for each pointer: the bytes that the
// kernel may expect there, and where the allocation starts. REPLAY_GAP is bytes to leave between them.
#include "catalogue.h"

#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <sys/mman.h>
#include <sys/resource.h>

namespace fs = std::filesystem;

constexpr size_t PAGE = 4096, MARGIN = size_t(1) << 40;

struct Buffer {
  std::string contents;
  char *start, *pointer;
  size_t size;
};

static std::map<size_t, Buffer> buffers;

static std::string read_file(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT(file);
  return (std::ostringstream() << file.rdbuf()).str();
}

static void load(const fs::path &code_object) {
  Gpu &gpu = machine().gpus[0];
  hsa_code_object_reader_t reader;
  CHECK(hsa_queue_create(gpu.agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX,
                         UINT32_MAX, &gpu.queue));
  CHECK(hsa_signal_create(0, 0, nullptr, &gpu.pending));
  CHECK(hsa_code_object_reader_create_from_file(open(code_object.c_str(), O_RDONLY), &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &gpu.executable));
  CHECK(hsa_executable_load_agent_code_object(gpu.executable, gpu.agent, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(gpu.executable, nullptr));
}

static char *reserve(size_t size) {
  void *start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  EXPECT(start != MAP_FAILED);
  return (char *)start;
}

// Linux maps downwards, into the highest hole that fits. With the holes filled, what is mapped next
// lies below the margin.
static void leave_margin(size_t bytes) {
  char *margin = reserve(bytes);
  for (size_t size = bytes / 2; size >= PAGE; size /= 2) {
    char *filler = reserve(size);
    while (filler > margin) filler = reserve(size);
    munmap(filler, size);
  }
}

static void allocate(Buffer &buffer, size_t bytes) {
  if (const char *gap = getenv("REPLAY_GAP")) leave_margin(atol(gap));
  buffer.size = (bytes + PAGE - 1) / PAGE * PAGE;
  buffer.pointer = buffer.start = device_array<char>(buffer.size);
}

// Only whole pages fault, so the buffer's end stays and the pointer moves.
static void shorten(Buffer &buffer, size_t bytes) { buffer.pointer = buffer.start + buffer.size - bytes; }

// The host can reach all of the simulated GPU's memory.
static void fill(const Buffer &buffer) {
  memset(buffer.start, 0, buffer.size);
  buffer.contents.copy(buffer.pointer, buffer.start + buffer.size - buffer.pointer);
}

static hsa_kernel_dispatch_packet_t prepare(const fs::path &launch) {
  hsa_kernel_dispatch_packet_t packet;
  read_file(launch / "packet").copy((char *)&packet, sizeof packet);
  std::string descriptor = read_file(launch / "symbol") + ".kd";
  hsa_executable_symbol_t symbol;
  CHECK(hsa_executable_get_symbol_by_name(gpu().executable, descriptor.c_str(), &gpu().agent, &symbol));
  packet.kernel_object = symbol_info<uint64_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
  packet.completion_signal = gpu().pending;
  packet.reserved2 = 0;
  std::string arguments = read_file(launch / "arguments");
  packet.kernarg_address = host_array<char>(arguments.size());
  arguments.copy((char *)packet.kernarg_address, arguments.size());
  return packet;
}

static void run(const hsa_kernel_dispatch_packet_t &packet) {
  for (auto &[offset, buffer] : buffers) {
    memcpy((char *)packet.kernarg_address + offset, &buffer.pointer, sizeof buffer.pointer);
    SAY("buffer=%zu %zu %zu %zu", offset, (size_t)buffer.pointer, buffer.contents.size(),
        (size_t)buffer.start);
  }
  submit(packet);
  synchronize();
}

static void run_fitted(const hsa_kernel_dispatch_packet_t &packet, const std::string &sizes) {
  for (auto &[offset, buffer] : buffers) {
    size_t at = ("," + sizes).find("," + std::to_string(offset) + "=");
    buffer.size = at == sizes.npos ? buffer.contents.size() : atol(strchr(&sizes[at], '=') + 1);
    buffer.pointer = buffer.start = device_array<char>(buffer.size);
    fill(buffer);
  }
  run(packet);
}

int main(int count, char **words) {
  EXPECT(count >= 4);
  fs::path launch = words[1];
  std::string spoil = words[3];
  EXPECT(spoil == "fitted" || count == (spoil == "index" ? 7 : spoil == "short" ? 5 : 4));
  // A spoilt kernel may never end.
  rlimit seconds = {10, 10};
  setrlimit(RLIMIT_CPU, &seconds);
  alarm(100);
  // Otherwise small buffers share a block that stays mapped.
  setenv("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1", true);

  load(launch / "code-object");
  auto packet = prepare(launch);
  for (auto &file : fs::directory_iterator(launch))
    if (size_t offset; sscanf(file.path().filename().c_str(), "buffer-%zu", &offset) == 1)
      buffers[offset].contents = read_file(file);
  for (int word = 4; spoil == "fitted" && word < count; word++) run_fitted(packet, words[word]);
  if (spoil == "fitted") return 0;
  Buffer &spoilt = buffers.at(atol(words[2]));
  std::string on_host = spoilt.contents;

  // The buffers lie side by side, and a stray store cannot reach the runtime's own memory.
  leave_margin(MARGIN);
  size_t left = spoil == "short" ? atol(words[4]) : 0;
  for (auto &[offset, buffer] : buffers)
    allocate(buffer, left && &buffer == &spoilt ? left : buffer.contents.size());
  reserve(MARGIN);
  if (left) shorten(spoilt, left);
  for (auto &[offset, buffer] : buffers) fill(buffer);

  if (spoil == "null") {
    spoilt.pointer = nullptr;
  } else if (spoil == "freed") {
    device_free(spoilt.start);
  } else if (spoil == "host") {
    spoilt.pointer = on_host.data();
  } else if (spoil == "index") {
    long value = atol(words[6]);
    memcpy(spoilt.pointer + atol(words[4]), &value, atol(words[5]));
  } else {
    EXPECT(left || spoil == "shrinking");
  }
  run(packet);
  if (getenv("HSA_TOOLS_LIB")) await_fault();

  for (size_t bytes = on_host.size(); spoil == "shrinking" && bytes;) {
    bytes = bytes * 2 / 5;
    bytes -= bytes % (bytes > 2 * PAGE ? PAGE : 16);
    shorten(spoilt, bytes);
    for (auto &[offset, buffer] : buffers) fill(buffer);
    SAY("left=%zu", bytes);
    run(packet);
  }
}
