// Recording from gfx10.3 on, which has no scalar stores. Lane 0 of v0 carries each word, and
// ttmp13 keeps its value meanwhile.
//
// The family defines prepare_vector_unit (which may branch to .Lwritten), read_time, and
// take_ticket and store_lane (one instruction each).
.include "record.inc"

.macro wait_for_memory
  .if .amdgcn.gfx_generation_number >= 12
    s_wait_idle
  .else
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0
  .endif
.endm

// On gfx12 the VALU and the SALU must not use one SGPR in close succession (KFD
// cwsr_trap_handler_gfx12.asm: valu_sgpr_hazard).
.macro after_lane_move
  .if .amdgcn.gfx_generation_number >= 12
    .rept 8
      ds_nop
    .endr
  .endif
.endm

.macro set_lane source
  v_writelane_b32 v0, \source, 0
  after_lane_move
.endm

.macro get_lane destination
  v_readlane_b32 \destination, v0, 0
  after_lane_move
.endm

// Exec is narrowed for one instruction only, which keeps ttmp2:3 free in between.
.macro on_lane_0 instruction:vararg
  s_mov_b32 ttmp2, exec_lo
  s_mov_b32 ttmp3, exec_hi
  s_mov_b32 exec_lo, 1
  s_mov_b32 exec_hi, 0
  \instruction
  wait_for_memory
  s_mov_b32 exec_lo, ttmp2
  s_mov_b32 exec_hi, ttmp3
.endm

.macro store source, offset:vararg
  set_lane \source
  on_lane_0 store_lane \offset
.endm

// `store` cannot keep the other half of a pair, so the clock is read twice. The halves disagree
// only if the low one wraps in between, which at 100 MHz is microseconds in every 43 seconds.
.macro store_time
  read_time
  store ttmp2, TIME
  read_time
  store ttmp3, TIME + 4
.endm

.macro write_record
  // A load into v0 may still be on its way.
  wait_for_memory
  prepare_vector_unit
  get_lane ttmp13
  // The 1 is both the addend and the address's offset.
  set_lane 1
  on_lane_0 take_ticket ARRIVALS - 1
  get_lane ttmp2
  point_at_slot .Lrestore_lane
  store_fields
  read_order ttmp2
  store ttmp2, ORDER
.Lrestore_lane:
  set_lane ttmp13
.Lwritten:
.endm
