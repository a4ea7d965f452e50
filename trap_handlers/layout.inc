// The handler's memory (TMA): two rings, aligned to their joint size so that a slot's offset can
// be ORed into ttmp14 and masked off again. src/trap_handler/rings.rs and the report crate's
// trap_record.rs spell out the same layout.
.set TMA_SIZE,        0x10000
.set DEBUG_RING,      0x8000    // s_trap 3 only; the ring of faults is at 0
.set SLOT_SHIFT,      7
.set SLOTS,           256       // slot 0 of a ring is its header

// Each ring's header.
.set ARRIVALS,        4
// The first ring's header alone.
.set RUNTIME_HANDLER, 8
.set RUNTIME_TMA,     16
.set HIDE_DEBUG_FLAG, 24        // 1 while the debug session is the agent's own

// A record.
.set PC,              0
.set TTMP6,           8
.set EXEC,            32
.set TIME,            40
.set STATUS,          48
.set EXCEPTIONS,      52
.set ENABLES,         56
.set USER_EXCEPTIONS, 60
.set HARDWARE_ID,     64
.set DOORBELL,        72
.set ORDER,           76
