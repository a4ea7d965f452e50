// gfx1010 to gfx1013.
.include "layout.inc"
.include "handler.inc"
.include "trapsts.inc"
.include "rdna.inc"
.include "scalar_stores.inc"

.macro chain_if_sampled
  chain_if_host_trap
.endm

trap_handler
