// The kernels of `rocr-debug selftest`. It finds the line to blame by its `// blame:` comment.

typedef unsigned uint;

// Every launch is of 3 x 2 blocks of 32 x 4 threads, as in src/selftest/scene.rs.
static inline __attribute__((always_inline)) uint thread_number(void) {
  uint block = __builtin_amdgcn_workgroup_id_y() * 3 + __builtin_amdgcn_workgroup_id_x();
  return block * 128 + __builtin_amdgcn_workitem_id_y() * 32 + __builtin_amdgcn_workitem_id_x();
}

kernel void reciprocals(global float *out) {
  uint i = thread_number();
  out[i] = __builtin_amdgcn_rcpf(i + 1);
}

kernel void read_element(global const long *table, global const int *data, global int *out) {
  uint i = thread_number();
  long index = table[i];
  int element = data[index]; // blame: read_element
  out[i] = element + 1;
}

kernel void write_element(global const long *table, global int *data, global int *out) {
  uint i = thread_number();
  if (table[i]) {
    data[i] = 7; // blame: write_element
    // Keeps the wave until the store has failed.
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  }
  out[i] = 1;
}

kernel void trap(global const long *table, global int *data) {
  uint i = thread_number();
  if (table[i])
    __builtin_trap(); // blame: trap
  data[i] = 1;
}

kernel void illegal_instruction(global const long *table, global int *data) {
  uint i = thread_number();
  if (table[i])
    __asm__ volatile(".long 0xbfff0000"); // blame: illegal_instruction
  data[i] = 1;
}

kernel void spin(global volatile const long *table, global int *data) {
  uint i = thread_number();
  while (__atomic_load_n(&table[i], __ATOMIC_RELAXED)) {} // blame: spin
  data[i] = 1;
}

// The probes are assembly, so that src/selftest/probe.rs knows their registers and their layout:
//   s20  the address of the access
//   s22  the address of the end of the 48 idle instructions that follow it
//   s24  for a load, how many waves came before; for a store, whether the wave releases its VGPRs
//   v20  what a load leaves
#if defined(__GFX12__)
#define WAIT_FOR_LOAD "s_wait_loadcnt 0\n"
#else
#define WAIT_FOR_LOAD "s_waitcnt vmcnt(0)\n"
#endif

#define ACCESS_AND_RUN_ON(access) \
  "s_getpc_b64 s[22:23]\n"        \
  "0: s_add_u32 s22, s22, 1f-0b\n" \
  "s_getpc_b64 s[20:21]\n"        \
  access "\n"                     \
  ".rept 48\n s_nop 0\n .endr\n"  \
  "1:\n"
#define PROBE_REGISTERS "s20", "s21", "s22", "s23", "s24", "v20", "scc", "memory"

// The odd lanes of each wave but the first read a bad page of that wave's own.
kernel void probe_load(global const int *good, global char *bad, global uint *arrivals, long before) {
  uint lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
  uint order = 0;
  if (lane == 0) order = __atomic_fetch_add(arrivals, 1, __ATOMIC_RELAXED);
  order = __builtin_amdgcn_readfirstlane(order);
  global const void *address = order && lane % 2 ? (global void *)(bad + order * 4096) : good;
  __asm__ volatile("s_mov_b32 s24, %1\n v_mov_b32 v20, %2\n"
                   ACCESS_AND_RUN_ON("global_load_dword v20, %0, off")
                   WAIT_FOR_LOAD
                   // A wave that nothing has stopped stays for about a second, to be seen.
                   "s_mov_b32 s21, 250000\n"
                   "2: s_sleep 127\n s_sub_u32 s21, s21, 1\n s_cmp_lg_u32 s21, 0\n s_cbranch_scc1 2b\n"
                   :: "v"(address), "s"(order), "v"((int)before) : PROBE_REGISTERS);
}

#define STORE_AND_END(releases, last_words)                                                  \
  __asm__ volatile("s_mov_b32 s24, " #releases "\n"                                          \
                   ACCESS_AND_RUN_ON("global_store_dword %0, %1, off") last_words "s_endpgm" \
                   :: "v"(bad), "v"(7) : PROBE_REGISTERS)

// Each wave ends without waiting for its bad store.
kernel void probe_store(global int *bad) {
#if defined(__GFX11__) || defined(__GFX12__)
  // As compilers end a kernel. Not all waves do, since the driver saves none that has.
  if (__builtin_amdgcn_workgroup_id_x() == 0)
    STORE_AND_END(1, "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)\n");
#endif
  STORE_AND_END(0, "");
}
