// Another tool beside the agent. OTHER_TOOL_DOES says what it does when it loads.
#define AMD_INTERNAL_BUILD
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hsa/hsa_api_trace.h>

static HsaApiTable *api;
static decltype(hsa_queue_create) *create_queue;

static hsa_agent_t last_agent() {
  hsa_agent_t last = {};
  auto keep = [](hsa_agent_t agent, void *last) { return *(hsa_agent_t *)last = agent, HSA_STATUS_SUCCESS; };
  api->core_->hsa_iterate_agents_fn(keep, &last);
  return last;
}

// Through the PC sampling table, which the headers of ROCm 5 lack: the root's sixth pointer.
extern "C" void start_sampling() {
  using Create = int(hsa_agent_t, int method, int units, size_t interval, size_t latency,
                     size_t buffer_size, void (*ready)(), void *data, uint64_t *session);
  void **table = ((void ***)(&api->version + 1))[5];
  Create *create = (Create *)table[sizeof(ApiTableVersion) / sizeof(void *) + 1];
  uint64_t session;
  printf("sampling=%d\n", create(last_agent(), 0, 0, 1000, 0, 1 << 16, [] {}, nullptr, &session));
  fflush(stdout);
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  api = table;
  const char *does = getenv("OTHER_TOOL_DOES");
  if (strcmp(does, "sample") == 0) start_sampling();
  if (strcmp(does, "renumber-root") == 0) table->version.major_id = 99;
  if (strcmp(does, "renumber-amd") == 0) table->amd_ext_->version.major_id = 99;
  create_queue = table->core_->hsa_queue_create_fn;
  table->core_->hsa_queue_create_fn = [](auto... arguments) {
    puts("other_tool=saw a queue");
    fflush(stdout);
    return create_queue(arguments...);
  };
  return true;
}
