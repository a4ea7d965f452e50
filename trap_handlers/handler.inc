// The second-level trap handler: write one record, then jump to the runtime's handler.
//
// KFD's first level (cwsr_trap_handler_gfx*.asm) enters with the pc and trap id in ttmp0:1, the
// status in ttmp12 and our TMA in ttmp14:15. The runtime's handler must find all as it was, so we
// change only ttmp2, ttmp3, SCC (which ttmp12 restores) and, with vector stores, ttmp13.
//
// A family's source sets TRAP_ID and defines these macros:
//   chain_if_sampled     branches to .Lchain for a profiler's trap
//   test_exception       sets SCC if an exception brought the wave here
//   write_record         fills the next slot of the ring at ttmp14:15, if it has one
//   load_word, load_pair read the TMA, past the scalar cache, and wait
//   clear_debug_flag     hides the debug session from the runtime's handler

.set BREAKPOINT, 1      // ROCdbgapi's
.set DEBUG_TRAP, 3      // llvm.debugtrap

.macro point_at_tma
  s_and_b32 ttmp14, ttmp14, -TMA_SIZE
.endm

.macro trap_handler
  .text
  chain_if_sampled
  test_exception
  s_cbranch_scc1 .Lrecord
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID
  // No trap id and no exception: a debugger's single step or watchpoint.
  s_cmp_le_u32 ttmp2, BREAKPOINT
  s_cbranch_scc1 .Lchain
  s_cmp_lg_u32 ttmp2, DEBUG_TRAP
  s_cbranch_scc1 .Lrecord

  // Under any debug session the runtime stops at s_trap 3, which is fatal unless a debugger
  // resumes the wave. The agent's session must not have that effect.
  load_word ttmp2, HIDE_DEBUG_FLAG
  s_cmp_eq_u32 ttmp2, 0
  s_cbranch_scc1 .Ldebug_ring
  clear_debug_flag
.Ldebug_ring:
  s_or_b32 ttmp14, ttmp14, DEBUG_RING

.Lrecord:
  write_record
  point_at_tma

.Lchain:
  load_pair ttmp[2:3], RUNTIME_HANDLER
  load_pair ttmp[14:15], RUNTIME_TMA
  s_setpc_b64 ttmp[2:3]

  .if .amdgcn.gfx_generation_number >= 10
    // Instruction prefetch runs past the end (ROCr pads its own handler likewise).
    .rept 64
      s_code_end
    .endr
  .endif
.endm

// Turns the count of earlier arrivals in ttmp2 into this wave's slot. A full ring keeps the first.
.macro point_at_slot full
  s_cmp_ge_u32 ttmp2, SLOTS - 1
  s_cbranch_scc1 \full
  s_add_u32 ttmp2, ttmp2, 1
  s_lshl_b32 ttmp2, ttmp2, SLOT_SHIFT
  s_or_b32 ttmp14, ttmp14, ttmp2
.endm

// The slot's number is the order of arrival.
.macro read_order destination
  s_bfe_u32 \destination, ttmp14, (8 << 16) | SLOT_SHIFT
.endm

// Up to gfx10 the doorbell id arrives in exec_lo, whose bit 31 it clears; exec_hi is clobbered
// (ROCr trap_handler.s). Leaves the id in ttmp2.
.macro poll_doorbell
  s_mov_b32 ttmp2, exec_lo
  s_mov_b32 ttmp3, exec_hi
  s_mov_b32 exec_lo, 1 << 31
  s_sendmsg sendmsg(MSG_GET_DOORBELL)
.Lpoll\@:
  s_nop 7
  s_cmp_lt_i32 exec_lo, 0
  s_cbranch_scc1 .Lpoll\@
  s_mov_b32 exec_hi, ttmp3
  s_mov_b32 ttmp3, exec_lo
  s_mov_b32 exec_lo, ttmp2
  s_mov_b32 ttmp2, ttmp3
.endm
