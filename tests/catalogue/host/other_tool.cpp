// Another tool beside the agent. OTHER_TOOL_DOES says what it does when it loads.
#define AMD_INTERNAL_BUILD
#include <dlfcn.h>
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

// As a profiler's queues are, which may also add packets of their own.
static bool adds_packets;
static void pass_on(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
  const hsa_barrier_and_packet_t barrier = {HSA_PACKET_TYPE_BARRIER_AND};
  if (adds_packets) write(&barrier, 1);
  write(packets, count);
}

// A slot of AMD's table, which has grown since the headers of ROCm 5.
template <class Function> static Function *&amd_slot(int index) {
  return ((Function **)(&api->amd_ext_->version + 1))[index];
}

static hsa_status_t create_intercepted(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                       void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                       uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
  const hsa_status_t status =
      amd_slot<decltype(hsa_queue_create)>(37)(agent, size, type, callback, data, private_size, group_size, queue);
  return status ? status : amd_slot<decltype(hsa_amd_queue_intercept_register)>(38)(*queue, pass_on, nullptr);
}

// `hsa_amd_vmem_get_alloc_properties_from_handle`
static int (*query_handle)(uint64_t, void *, void *);
static int watched_query(uint64_t handle, void *pool, void *type) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  printf("asked by %s\n", basename(caller.dli_fname));
  fflush(stdout);
  return query_handle(handle, pool, type);
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  api = table;
  const char *does = getenv("OTHER_TOOL_DOES");
  if (strcmp(does, "sample") == 0) start_sampling();
  if (strcmp(does, "renumber-root") == 0) table->version.major_id = 99;
  if (strcmp(does, "renumber-amd") == 0) table->amd_ext_->version.major_id = 99;
  if (strcmp(does, "watch-handle-queries") == 0) {
    query_handle = amd_slot<decltype(watched_query)>(66);
    amd_slot<decltype(watched_query)>(66) = watched_query;
  }
  adds_packets = strcmp(does, "intercept-and-add") == 0;
  const bool intercepts = adds_packets || strcmp(does, "intercept") == 0;
  create_queue = intercepts ? create_intercepted : table->core_->hsa_queue_create_fn;
  table->core_->hsa_queue_create_fn = [](auto... arguments) {
    puts("other_tool=saw a queue");
    fflush(stdout);
    return create_queue(arguments...);
  };
  return true;
}
