// A record's fields, for either kind of store. Needs the macros store (which may clobber ttmp2
// and ttmp3), store_cause, store_hardware_id, store_time and read_doorbell.

.macro store_register register, offset
  s_getreg_b32 ttmp2, hwreg(\register)
  store ttmp2, \offset
.endm

.macro store_fields
  store ttmp0, PC
  store ttmp1, PC + 4
  .irp number, 6, 7, 8, 9, 10, 11
    store ttmp\number, TTMP6 + (\number - 6) * 4
  .endr
  store ttmp12, STATUS
  s_mov_b32 ttmp2, exec_lo
  store ttmp2, EXEC
  s_mov_b32 ttmp2, exec_hi
  store ttmp2, EXEC + 4
  store_cause
  store_hardware_id
  store_time
  read_doorbell
  store ttmp2, DOORBELL
.endm
