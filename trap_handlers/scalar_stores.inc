// Recording on gfx9 and gfx10.1, where vector stores fail after a page fault (KFD
// cwsr_trap_handler_gfx9.asm, "SAVE_AFTER_XNACK_ERROR").
.include "record.inc"

// One at a time: KFD suspects concurrent scalar stores of corruption ("ACK_SQC_STORE").
.macro store source, offset:vararg
  s_store_dword \source, ttmp[14:15], \offset glc
  s_waitcnt lgkmcnt(0)
.endm

.macro store_time
  s_memrealtime ttmp[2:3]
  s_waitcnt lgkmcnt(0)
  s_store_dwordx2 ttmp[2:3], ttmp[14:15], TIME glc
  s_waitcnt lgkmcnt(0)
.endm

.macro read_doorbell
  poll_doorbell
.endm

.macro write_back
  s_dcache_wb
  s_waitcnt lgkmcnt(0)
.endm

.macro write_record
  s_mov_b32 ttmp2, 1
  s_atomic_add ttmp2, ttmp[14:15], ARRIVALS glc
  s_waitcnt lgkmcnt(0)
  point_at_slot .Lwritten
  store_fields
  write_back
  read_order ttmp2
  store ttmp2, ORDER
  write_back
.Lwritten:
.endm
