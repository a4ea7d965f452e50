// gfx1030 to gfx1036.
.include "layout.inc"
.include "handler.inc"
.include "trapsts.inc"
.include "rdna.inc"
.include "vector_stores.inc"

.macro chain_if_sampled
  chain_if_host_trap
.endm

// The VALU is unusable after a VALU exception until this (KFD cwsr_trap_handler_gfx10.asm).
.macro prepare_vector_unit
  v_clrexcp
.endm

.macro take_ticket at:vararg
  global_atomic_add v0, v0, v0, ttmp[14:15] offset:\at glc
.endm

.macro store_lane at:vararg
  global_store_dword_addtid v0, ttmp[14:15] offset:\at glc slc
.endm

.macro read_time
  s_memrealtime ttmp[2:3]
  s_waitcnt lgkmcnt(0)
.endm

.macro read_doorbell
  poll_doorbell
.endm

trap_handler
