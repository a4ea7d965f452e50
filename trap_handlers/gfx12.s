// gfx1200 and gfx1201, which split TRAPSTS into two registers (ROCdbgapi architecture.cpp).
.include "layout.inc"
.include "handler.inc"
.include "rdna.inc"
.include "vector_stores.inc"

.set TRAP_ID,        (4 << 16) | 28                     // ttmp1[31:28]
.set SAMPLED,        (1 << 7) | (1 << 10)               // EXCP_FLAG_PRIV: host trap, sample
.set ALWAYS_ENABLED, (1 << 4) | (1 << 6) | (1 << 12)    // MEM_VIOL, ILLEGAL_INST, XNACK_ERROR

.macro chain_if_sampled
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_PRIV)
  s_and_b32 ttmp2, ttmp2, SAMPLED
  s_cbranch_scc1 .Lchain
.endm

.macro test_exception
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_USER, 0, 7)
  s_getreg_b32 ttmp3, hwreg(HW_REG_TRAP_CTRL, 0, 7)
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_getreg_b32 ttmp3, hwreg(HW_REG_EXCP_FLAG_PRIV)
  s_and_b32 ttmp3, ttmp3, ALWAYS_ENABLED
  s_or_b32 ttmp2, ttmp2, ttmp3
.endm

.macro store_cause
  store_register HW_REG_EXCP_FLAG_PRIV, EXCEPTIONS
  store_register HW_REG_TRAP_CTRL, ENABLES
  store_register HW_REG_EXCP_FLAG_USER, USER_EXCEPTIONS
.endm

.macro load_word destination, offset
  s_load_b32 \destination, ttmp[14:15], \offset scope:SCOPE_SYS
  s_wait_kmcnt 0
.endm

.macro load_pair destination, offset
  s_load_b64 \destination, ttmp[14:15], \offset scope:SCOPE_SYS
  s_wait_kmcnt 0
.endm

.macro prepare_vector_unit
  skip_without_vgprs
.endm

.macro take_ticket at:vararg
  global_atomic_add_u32 v0, v0, v0, ttmp[14:15] offset:\at th:TH_ATOMIC_RETURN scope:SCOPE_SYS
.endm

.macro store_lane at:vararg
  global_store_addtid_b32 v0, ttmp[14:15] offset:\at scope:SCOPE_SYS
.endm

.macro read_time
  s_sendmsg_rtn_b64 ttmp[2:3], sendmsg(MSG_RTN_GET_REALTIME)
  s_wait_kmcnt 0
.endm

.macro read_doorbell
  s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
  s_wait_kmcnt 0
.endm

trap_handler
