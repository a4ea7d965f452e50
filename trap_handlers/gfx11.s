// gfx1100 to gfx1153.
.include "layout.inc"
.include "handler.inc"
.include "trapsts.inc"
.include "rdna.inc"
.include "vector_stores.inc"

.macro chain_if_sampled
  chain_if_host_trap ((1<<16)|(1<<19))
.endm

.macro prepare_vector_unit
  skip_without_vgprs
.endm

.macro take_ticket at:vararg
  global_atomic_add_u32 v0, v0, v0, ttmp[14:15] offset:\at glc
.endm

.macro store_lane at:vararg
  global_store_addtid_b32 v0, ttmp[14:15] offset:\at glc slc
.endm

.macro read_time
  s_sendmsg_rtn_b64 ttmp[2:3], sendmsg(MSG_RTN_GET_REALTIME)
  s_waitcnt lgkmcnt(0)
.endm

.macro read_doorbell
  s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
  s_waitcnt lgkmcnt(0)
.endm

trap_handler
