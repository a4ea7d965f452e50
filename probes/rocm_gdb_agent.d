/*
 * The USDT probes of librocr_debug_agent64.so.
 *
 * Each argument is passed as a signed 64-bit value. Strings and packets are valid while the probe
 * fires, and no longer.
 */
provider rocm_gdb_agent {
    /* The runtime loads the agent. A status of 0 is success. */
    probe init_start();
    probe init_complete(int64_t status);

    /* The runtime shuts down. A program that exits without hsa_shut_down fires neither. */
    probe fini_start();
    probe fini_complete(int64_t status);

    /* An entry of _r_rocm_debug_info's lists has been added, or is about to be removed. */
    probe exec_load(void *executable);
    probe exec_unload(void *executable);
    probe queue_create(void *queue);
    probe queue_destroy(void *queue);

    /* Waves have stopped at __builtin_debugtrap() under --breakpoints. */
    probe gpu_user_breakpoint();

    /*
     * A thread is about to ring the doorbell for a kernel. `kernel` is the demangled name and
     * `symbol` the mangled one; `packet` is a copy of the hsa_kernel_dispatch_packet_t.
     */
    probe dispatch(char *kernel, uint64_t queue_id, uint64_t packet_index, void *packet, char *symbol);

    /*
     * A range has been made, or is about to be released. `gpu` is -1 unless the memory is a GPU's.
     * `kind` is 0 device, 1 host, 2 pinned, 3 managed, 4 ipc, 5 reserved, 6 mapped.
     */
    probe memory_allocate(uint64_t address, uint64_t size, int64_t kind, int64_t gpu);
    probe memory_free(uint64_t address, uint64_t size, int64_t kind, int64_t gpu);

    /*
     * A report has been written, and the waves are still stopped. `kind` is the report's JSON kind.
     * `kernel` is empty and `address` is 0 where they are unknown.
     */
    probe gpu_incident(char *kind, char *kernel, uint64_t address);
};
