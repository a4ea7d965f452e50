// What gfx10, gfx11 and gfx12 share.

.macro clear_debug_flag
  s_bitset0_b32 ttmp11, 23
.endm

.macro store_hardware_id
  store_register HW_REG_HW_ID1, HARDWARE_ID
  store_register HW_REG_HW_ID2, HARDWARE_ID + 4
.endm

// From gfx11 a wave may have released its VGPRs (STATUS.NO_VGPRS), and then goes unrecorded.
.macro skip_without_vgprs
  s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS, 24, 1)
  s_cmp_lg_u32 ttmp2, 0
  s_cbranch_scc1 .Lwritten
.endm
