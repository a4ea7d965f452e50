// gfx900 to gfx90c.
.include "layout.inc"
.include "handler.inc"
.include "trapsts.inc"
.include "scalar_stores.inc"

.macro chain_if_sampled
  chain_if_host_trap
.endm

.macro clear_debug_flag
  s_bitset0_b32 ttmp11, 23
.endm

.macro store_hardware_id
  store_register HW_REG_HW_ID, HARDWARE_ID
.endm

trap_handler
