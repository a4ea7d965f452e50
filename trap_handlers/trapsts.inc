// How gfx9 to gfx11 say why a wave trapped (ROCdbgapi architecture.cpp).
.set TRAP_ID,        (8 << 16) | 16     // ttmp1[23:16]
.set HOST_TRAP_BIT,  24                 // in ttmp1
.set ALWAYS_ENABLED, (1 << 8) | (1 << 11) | (1 << 28)   // MEM_VIOL, ILLEGAL_INST, XNACK_ERROR

// `flags` are the family's TRAPSTS bits for a host trap and a stochastic sample, if it has any.
.macro chain_if_host_trap flags=0
  s_bitcmp1_b32 ttmp1, HOST_TRAP_BIT
  s_cbranch_scc1 .Lchain
  .if \flags
    s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS)
    s_and_b32 ttmp2, ttmp2, \flags
    s_cbranch_scc1 .Lchain
  .endif
.endm

// The seven ALU flags are sticky, and count only where MODE[18:12] enables them.
.macro test_exception
  s_getreg_b32 ttmp3, hwreg(HW_REG_MODE, 12, 7)
  s_or_b32 ttmp3, ttmp3, ALWAYS_ENABLED
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS)
  s_and_b32 ttmp2, ttmp2, ttmp3
.endm

.macro store_cause
  store_register HW_REG_TRAPSTS, EXCEPTIONS
  store_register HW_REG_MODE, ENABLES
.endm

.macro load_word destination, offset
  s_load_dword \destination, ttmp[14:15], \offset glc
  s_waitcnt lgkmcnt(0)
.endm

.macro load_pair destination, offset
  s_load_dwordx2 \destination, ttmp[14:15], \offset glc
  s_waitcnt lgkmcnt(0)
.endm
