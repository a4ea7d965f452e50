// Asks AMD's dbgapi for every wave of this process, or of a GPU core file, and writes them as JSON.
//
// As a library it offers witness_process(); as a program it takes CORE and OUTPUT.
#include <amd-dbgapi/amd-dbgapi.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#define CHECK(call)                                                            \
  do {                                                                         \
    if (amd_dbgapi_status_t status = (call)) {                                 \
      fprintf(stderr, "witness: %s gave %d\n", #call, status);                 \
      _exit(5);                                                                \
    }                                                                          \
  } while (0)

// The debugged memory: a core file's image, or else this process's own.
struct amd_dbgapi_client_process_s {
  std::vector<char> core;

  std::vector<Elf64_Phdr> segments(uint32_t type) const {
    auto *header = (const Elf64_Ehdr *)core.data();
    auto *all = (const Elf64_Phdr *)&core.at(header->e_phoff);
    std::vector<Elf64_Phdr> found;
    std::copy_if(all, all + header->e_phnum, std::back_inserter(found),
                 [&](const Elf64_Phdr &segment) { return segment.p_type == type; });
    return found;
  }
};
using Client = amd_dbgapi_client_process_s;

namespace {

constexpr uint32_t AMDGPU_CORE_STATE_NOTE = 33;
constexpr uint64_t DWARF_LDS = 3, DWARF_PRIVATE_LANE = 5, DWARF_PRIVATE_WAVE = 6;

amd_dbgapi_status_t core_state(const Client &client, amd_dbgapi_core_state_data_t &state) {
  auto padded = [](size_t size) { return (size + 3) & ~size_t(3); };
  for (const Elf64_Phdr &segment : client.segments(PT_NOTE))
    for (size_t at = segment.p_offset; at < segment.p_offset + segment.p_filesz;) {
      auto *note = (const Elf64_Nhdr *)&client.core.at(at);
      const char *name = (const char *)(note + 1), *contents = name + padded(note->n_namesz);
      if (note->n_type == AMDGPU_CORE_STATE_NOTE && !strcmp(name, "AMDGPU")) {
        void *copy = memcpy(malloc(note->n_descsz), contents, note->n_descsz);
        state = {AMD_DBGAPI_ENDIAN_LITTLE, note->n_descsz, copy};
        return AMD_DBGAPI_STATUS_SUCCESS;
      }
      at += sizeof *note + padded(note->n_namesz) + padded(note->n_descsz);
    }
  return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
}

amd_dbgapi_status_t client_info(Client *client, amd_dbgapi_client_process_info_t query, size_t,
                                void *value) {
  bool is_live = client->core.empty();
  if (query == AMD_DBGAPI_CLIENT_PROCESS_INFO_CORE_STATE && !is_live)
    return core_state(*client, *(amd_dbgapi_core_state_data_t *)value);
  if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_OS_PID || !is_live)
    return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  *(amd_dbgapi_os_process_id_t *)value = getpid();
  return AMD_DBGAPI_STATUS_SUCCESS;
}

// Returns how many bytes were moved.
ssize_t transfer_core(Client &client, uint64_t address, size_t size, char *to, const char *from) {
  for (const Elf64_Phdr &segment : client.segments(PT_LOAD)) {
    uint64_t offset = address - segment.p_vaddr;
    if (offset >= segment.p_filesz) continue;
    size_t part = std::min<uint64_t>(size, segment.p_filesz - offset);
    char *image = &client.core.at(segment.p_offset + offset);
    to ? memcpy(to, image, part) : memcpy(image, from, part);
    if (part == size) return part;
    return part + transfer_core(client, address + part, size - part, to ? to + part : nullptr,
                                from ? from + part : nullptr);
  }
  return 0;
}

amd_dbgapi_status_t transfer(Client *client, amd_dbgapi_global_address_t address,
                             amd_dbgapi_size_t *size, void *to, const void *from) {
  static int memory = open("/proc/self/mem", O_RDWR);
  ssize_t moved = !client->core.empty()
                      ? transfer_core(*client, address, *size, (char *)to, (const char *)from)
                  : to ? pread(memory, to, *size, address)
                       : pwrite(memory, from, *size, address);
  if (moved <= 0) return AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
  *size = moved;
  return AMD_DBGAPI_STATUS_SUCCESS;
}

amd_dbgapi_callbacks_t callbacks = {
    .allocate_memory = malloc,
    .deallocate_memory = free,
    .client_process_get_info = client_info,
    .insert_breakpoint = [](auto...) { return AMD_DBGAPI_STATUS_SUCCESS; },
    .remove_breakpoint = [](auto...) { return AMD_DBGAPI_STATUS_SUCCESS; },
    .xfer_global_memory = transfer,
    .log_message = [](auto, const char *message) { fprintf(stderr, "dbgapi: %s\n", message); },
};

template <class T> T wave_info(amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query) {
  T value;
  CHECK(amd_dbgapi_wave_get_info(wave, query, sizeof value, &value));
  return value;
}

void drain_events(amd_dbgapi_process_id_t process) {
  for (;;) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    CHECK(amd_dbgapi_process_next_pending_event(process, &event, &kind));
    if (kind == AMD_DBGAPI_EVENT_KIND_NONE) return;
    CHECK(amd_dbgapi_event_processed(event));
  }
}

void write_words(FILE *out, const char *name, const std::vector<uint32_t> &words) {
  fprintf(out, "\"%s\":[", name);
  for (size_t index = 0; index < words.size(); index++)
    fprintf(out, index ? ",%u" : "%u", words[index]);
  fputc(']', out);
}

void write_registers(FILE *out, amd_dbgapi_wave_id_t wave) {
  size_t count;
  amd_dbgapi_register_id_t *registers;
  CHECK(amd_dbgapi_wave_register_list(wave, &count, &registers));
  for (size_t index = 0; index < count; index++) {
    amd_dbgapi_register_id_t id = registers[index];
    char *name;
    amd_dbgapi_size_t size;
    CHECK(amd_dbgapi_register_get_info(id, AMD_DBGAPI_REGISTER_INFO_NAME, sizeof name, &name));
    CHECK(amd_dbgapi_register_get_info(id, AMD_DBGAPI_REGISTER_INFO_SIZE, sizeof size, &size));
    std::vector<uint32_t> words(size / 4);
    CHECK(amd_dbgapi_read_register(wave, id, 0, size, words.data()));
    if (index) fputc(',', out);
    write_words(out, name, words);
    free(name);
  }
  free(registers);
}

amd_dbgapi_address_space_id_t address_space(amd_dbgapi_wave_id_t wave, uint64_t dwarf_number) {
  auto architecture =
      wave_info<amd_dbgapi_architecture_id_t>(wave, AMD_DBGAPI_WAVE_INFO_ARCHITECTURE);
  amd_dbgapi_address_space_id_t space;
  CHECK(amd_dbgapi_dwarf_address_space_to_address_space(architecture, dwarf_number, &space));
  return space;
}

// As much of an address space's start as exists, up to `limit` bytes, as lane 0 sees it.
std::vector<uint32_t> read_space(amd_dbgapi_wave_id_t wave, uint64_t dwarf_number,
                                 amd_dbgapi_size_t limit) {
  auto process = wave_info<amd_dbgapi_process_id_t>(wave, AMD_DBGAPI_WAVE_INFO_PROCESS);
  std::vector<uint32_t> words(limit / 4);
  bool failed = amd_dbgapi_read_memory(process, wave, 0, address_space(wave, dwarf_number), 0,
                                       &limit, words.data());
  words.resize(failed ? 0 : limit / 4);
  return words;
}

void write_wave(FILE *out, amd_dbgapi_wave_id_t wave) {
  std::vector<uint32_t> block(3);
  CHECK(amd_dbgapi_wave_get_info(wave, AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD, 12, block.data()));
  amd_dbgapi_segment_address_t scratch_base;
  amd_dbgapi_size_t contiguous;
  CHECK(amd_dbgapi_convert_address_space(wave, 0, address_space(wave, DWARF_PRIVATE_WAVE), 0,
                                         AMD_DBGAPI_ADDRESS_SPACE_GLOBAL, &scratch_base,
                                         &contiguous));
  fprintf(out,
          "{\"pc\":%lu,\"exec\":%lu,\"stop_reasons\":%u,\"wave_in_block\":%u,"
          "\"lanes\":%zu,\"scratch_base\":%lu,",
          wave_info<uint64_t>(wave, AMD_DBGAPI_WAVE_INFO_PC),
          wave_info<uint64_t>(wave, AMD_DBGAPI_WAVE_INFO_EXEC_MASK),
          wave_info<uint32_t>(wave, AMD_DBGAPI_WAVE_INFO_STOP_REASON),
          wave_info<uint32_t>(wave, AMD_DBGAPI_WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP),
          wave_info<size_t>(wave, AMD_DBGAPI_WAVE_INFO_LANE_COUNT), scratch_base);
  write_words(out, "block", block);
  fputc(',', out);
  write_words(out, "lds", read_space(wave, DWARF_LDS, 160 << 10));
  fputc(',', out);
  write_words(out, "private", read_space(wave, DWARF_PRIVATE_LANE, 64));
  fputs(",\"registers\":{", out);
  write_registers(out, wave);
  fputs("}}\n", out);
}

// Writes one wave on each line.
void witness(Client &client, const char *output) {
  amd_dbgapi_process_id_t process;
  amd_dbgapi_set_log_level(AMD_DBGAPI_LOG_LEVEL_WARNING);
  CHECK(amd_dbgapi_initialize(&callbacks));
  CHECK(amd_dbgapi_process_attach(&client, &process));
  CHECK(amd_dbgapi_process_set_progress(process, AMD_DBGAPI_PROGRESS_NO_FORWARD));
  drain_events(process);

  size_t count;
  amd_dbgapi_wave_id_t *waves;
  CHECK(amd_dbgapi_process_wave_list(process, &count, &waves, nullptr));
  drain_events(process);
  for (size_t index = 0; index < count; index++) {
    auto state = wave_info<amd_dbgapi_wave_state_t>(waves[index], AMD_DBGAPI_WAVE_INFO_STATE);
    if (state != AMD_DBGAPI_WAVE_STATE_STOP) CHECK(amd_dbgapi_wave_stop(waves[index]));
  }
  drain_events(process);

  FILE *out = fopen(output, "w");
  if (!out) perror(output), _exit(5);
  for (size_t index = 0; index < count; index++) write_wave(out, waves[index]);
  fclose(out);
}

} // namespace

extern "C" void witness_process(const char *output) {
  static Client client;
  witness(client, output);
}

int main(int count, char **arguments) {
  if (count != 3) return fputs("usage: witness CORE OUTPUT\n", stderr), 2;
  std::ifstream file(arguments[1], std::ios::binary);
  static Client client{{std::istreambuf_iterator<char>(file), {}}};
  if (client.core.empty()) return perror(arguments[1]), 2;
  witness(client, arguments[2]);
  _exit(0);
}
