// gfx940 to gfx950, where ttmp11 holds the packet index and the debug flag is in ttmp13.
.include "layout.inc"
.include "handler.inc"
.include "trapsts.inc"
.include "scalar_stores.inc"

.macro chain_if_sampled
  chain_if_host_trap ((1<<22)|(1<<26))
.endm

.macro clear_debug_flag
  s_bitset0_b32 ttmp13, 23
.endm

.macro store_hardware_id
  store_register HW_REG_HW_ID, HARDWARE_ID
  store_register HW_REG_XCC_ID, HARDWARE_ID + 4
.endm

trap_handler
