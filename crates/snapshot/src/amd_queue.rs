//! Offsets in `amd_queue_t` (`amd_hsa_queue.h`), which a snapshot holds as a queue's descriptor.

/// Its size, as far as the device reads it.
pub const SIZE: usize = 256;
/// `hsa_queue_t.id`.
pub const ID: usize = 0x20;
/// `write_dispatch_id`.
pub const WRITE_INDEX: usize = 0x38;
/// `read_dispatch_id`.
pub const READ_INDEX: usize = 0x80;
/// `compute_tmpring_size`.
pub const SCRATCH_RING: usize = 0x8c;
/// `scratch_backing_memory_location`.
pub const SCRATCH_BACKING: usize = 0xa0;
