// Each wave reports for duty in control[1], waits for control[0], and stores.
kernel void wait_then_store(global int *control, global int *out) {
  unsigned thread = __builtin_amdgcn_workitem_id_x();
  if (thread % 64 == 0) __atomic_fetch_add(&control[1], 1, __ATOMIC_RELAXED);
  while (!__atomic_load_n(&control[0], __ATOMIC_RELAXED)) __builtin_amdgcn_s_sleep(127);
  out[__builtin_amdgcn_workgroup_id_x() * 256 + thread] = 1;
}
