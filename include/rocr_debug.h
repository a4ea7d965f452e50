/* Tells rocr-debug-agent of the blocks that an allocator cuts out of GPU memory, so that a report
 * speaks of the block and not of the whole pool.
 *
 * Nothing is linked: without the agent both functions do nothing. Before glibc 2.34, add -ldl.
 * Both may be called from any thread, once the ROCm runtime has started.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ROCR_DEBUG_H
#define ROCR_DEBUG_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* Not for callers. Looks a function up in the agent at most once, and stores it or NULL in `out`. */
static inline void rocr_debug_find_(void **known, const char *name, void *out) {
  void *function = __atomic_load_n(known, __ATOMIC_RELAXED);
  if (!function) {
    void *agent = dlopen("librocr_debug_agent64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    function = agent ? dlsym(agent, name) : NULL;
    if (!function) {
      (void)dlerror();
      function = known;
    }
    __atomic_store_n(known, function, __ATOMIC_RELAXED);
  }
  if (function == known) function = NULL;
  memcpy(out, &function, sizeof function);
}

/* Call this when a block is handed out. `label` may be NULL; its first 127 bytes are copied.
 * A block replaces any that was declared at the same address. */
static inline void rocr_debug_declare_block(const void *block, size_t size, const char *label) {
  static void *known;
  void (*declare)(const void *, size_t, const char *);
  rocr_debug_find_(&known, "rocr_debug_declare_block", &declare);
  if (declare) declare(block, size, label);
}

/* Call this when a block is given back, before it can be handed out again. Kernels that have been
 * launched with it need not have run. An address that was not declared is ignored. */
static inline void rocr_debug_release_block(const void *block) {
  static void *known;
  void (*release)(const void *);
  rocr_debug_find_(&known, "rocr_debug_release_block", &release);
  if (release) release(block);
}

#endif
