// Faulty: `blocks CASE` has a kernel fault near a block of an allocator. The test puts
// rocr_debug.h before this.
#include "catalogue.h"

#include <hsa/hsa_ext_amd.h>

typedef struct hipGraphNode *hipGraphNode_t;

// hipKernelNodeParams
struct KernelNode {
  unsigned block[3];
  void **extra, *function;
  unsigned grid[3];
  void **arguments;
  unsigned shared_bytes;
};

extern "C" {
hipError_t hipGraphAddKernelNode(hipGraphNode_t *, hipGraph_t, const hipGraphNode_t *, size_t,
                                 const KernelNode *);
hipError_t hipGraphDestroyNode(hipGraphNode_t);
hipError_t hipGraphGetRootNodes(hipGraph_t, hipGraphNode_t *, size_t *);
__attribute__((weak)) hipError_t hipGraphNodeSetEnabled(hipGraphExec_t, hipGraphNode_t, unsigned);
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipStreamQuery(hipStream_t);
}

constexpr long MiB = 1 << 20, FAR = 1L << 36;
static char *pool;
static volatile int *gate;
static hipStream_t stream;

__global__ void store(float *out, long index, const float *other, volatile int *gate) {
  while (!*gate) {}
  out[index] = other != nullptr;
}

static void launch(float *out, long index, const float *other = nullptr) {
  store<<<1, 1, 0, stream>>>(out, index, other, gate);
}

static float *take(long offset, long count, const char *label) {
  rocr_debug_declare_block(pool + offset, count * sizeof(float), label);
  return (float *)(pool + offset);
}

// The block goes to another owner while its kernel is pending.
static void reused() {
  float *block = take(4096, 100, "scratch"); // mark: first owner
  launch(block, FAR);
  rocr_debug_release_block(block);
  take(4096, 7, "later");
}

static void reused_async() {
  void *block, *later;
  CHECK(hipMallocAsync(&block, 400, stream)); // mark: async
  launch((float *)block, FAR);
  CHECK(hipFreeAsync(block, stream));
  CHECK(hipMallocAsync(&later, 400, stream));
}

static void released() {
  float *stale = take(MiB, 10, "stale"); // mark: stale
  rocr_debug_release_block(stale);
  launch(take(0, 100, nullptr), FAR, stale);
}

static void pool_freed() {
  float *block = take(4096, 100, "weights");
  rocr_debug_release_block(block); // mark: release
  device_free(pool);
  launch(block, 5);
}

static void odd_labels() {
  static char endless[1 << 16];
  memset(endless, 'x', sizeof endless - 1);
  rocr_debug_declare_block(nullptr, 8, "null");
  rocr_debug_declare_block(endless, 8, "host");
  rocr_debug_declare_block(pool, SIZE_MAX, "endless");
  rocr_debug_release_block(pool + 1);
  launch(take(256, 100, "größe \"a\"\n\033[2J\xff"), FAR, take(MiB, 1, endless));
}

// More blocks come and go than are remembered.
static void forgotten() {
  rocr_debug_release_block(take(0, 1000, "older"));
  float *block = take(0, 100, "scratch");
  launch(block, FAR);
  rocr_debug_release_block(block);
  for (int turn = 0; turn < 20000; turn++) rocr_debug_release_block(take(0, 7, "later"));
}

template <class Launches> static hipGraph_t captured(Launches launches) {
  hipGraph_t graph;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launches();
  CHECK(hipStreamEndCapture(stream, &graph));
  return graph;
}

static hipGraphExec_t instantiated(hipGraph_t graph) {
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

static void graph() {
  hipGraphExec_t executable = instantiated(captured([] {
    launch(take(0, 10, "first"), 0);
    rocr_debug_release_block(pool);
    launch(take(0, 100, "second"), FAR); // mark: capture
    rocr_debug_release_block(pool);
    launch(take(0, 1000, "third"), 0);
    rocr_debug_release_block(pool);
  }));
  for (int turn = 0; turn < 20000; turn++) rocr_debug_release_block(take(0, 7, "later"));
  CHECK(hipGraphLaunch(executable, stream)); // mark: replay
}

static void replaced() {
  rocr_debug_release_block(take(0, 10, "older"));
  launch(take(0, 100, "scratch"), FAR);
  take(0, 200, "later");
}

static hipGraphNode_t root(hipGraph_t graph) {
  hipGraphNode_t node;
  size_t count = 1;
  CHECK(hipGraphGetRootNodes(graph, &node, &count));
  return node;
}

static hipGraph_t with_node(hipGraph_t graph, float *out) {
  long index = FAR;
  const float *other = nullptr;
  void *arguments[] = {&out, &index, &other, &gate};
  hipGraphNode_t first = root(graph), node;
  KernelNode launch = {{1, 1, 1}, nullptr, (void *)store, {1, 1, 1}, arguments, 0};
  CHECK(hipGraphAddKernelNode(&node, graph, &first, 1, &launch));
  return graph;
}

static hipGraph_t healthy_graph() {
  return captured([] { launch((float *)pool, 0); });
}

static hipGraph_t healthy_then_faulty() {
  return captured([] {
    launch((float *)pool, 0);
    launch((float *)pool, FAR);
  });
}

static void node_added() {
  CHECK(hipGraphLaunch(instantiated(with_node(healthy_graph(), (float *)pool)), stream));
}

static void node_destroyed() {
  hipGraph_t graph = healthy_then_faulty();
  CHECK(hipGraphDestroyNode(root(graph)));
  CHECK(hipGraphLaunch(instantiated(graph), stream));
}

static void node_disabled() {
  hipGraph_t graph = healthy_then_faulty();
  hipGraphExec_t executable = instantiated(graph);
  CHECK(hipGraphNodeSetEnabled(executable, root(graph), 0));
  CHECK(hipGraphLaunch(executable, stream));
}

// Both blocks are released before the replay, but only the input's memory may be another's then.
static void input_released() {
  float *input = take(MiB, 10, "input");
  hipGraph_t graph = captured([&] { launch(take(0, 100, "output"), FAR, input); });
  rocr_debug_release_block(pool);
  rocr_debug_release_block(input);
  take(MiB, 20, "later");
  CHECK(hipGraphLaunch(instantiated(graph), stream));
}

static void freed_behind_a_graph() {
  void *block;
  CHECK(hipMallocAsync(&block, 400, stream));
  CHECK(hipGraphLaunch(instantiated(with_node(healthy_graph(), (float *)block)), stream));
  CHECK(hipFreeAsync(block, stream));
}

static void reused_behind_a_graph() {
  void *later;
  freed_behind_a_graph();
  CHECK(hipMallocAsync(&later, 360, stream));
}

static void healthy() {
  float *block = take(0, 100, "scratch");
  launch(block, 99);
  rocr_debug_release_block(block);
}

// ROCr 5.2.3's event thread misses a fault once it has found another thread waiting for one of its
// signals (`Signal::WaitAny`). A new handler makes it look again.
static void await_stream() {
  hsa_signal_t done;
  EXPECT(hsa_signal_create(0, 0, nullptr, &done) == HSA_STATUS_SUCCESS);
  auto once = [](hsa_signal_value_t, void *) { return false; };
  for (; hipStreamQuery(stream); usleep(10000))
    hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_EQ, 0, once, nullptr);
}

int main(int, char **words) {
  CHECK(hipStreamCreate(&stream));
  CHECK(hipHostMalloc((void **)&gate, sizeof *gate));
  *gate = 0;
  pool = device_array<char>(64 * MiB);
#define CASE(name) if (!strcmp(words[1], #name)) name()
  CASE(reused);
  CASE(reused_async);
  CASE(released);
  CASE(pool_freed);
  CASE(odd_labels);
  CASE(forgotten);
  CASE(graph);
  CASE(replaced);
  CASE(node_added);
  CASE(node_destroyed);
  CASE(node_disabled);
  CASE(input_released);
  CASE(freed_behind_a_graph);
  CASE(reused_behind_a_graph);
  CASE(healthy);
  *gate = 1;
  await_stream();
  synchronize();
}
