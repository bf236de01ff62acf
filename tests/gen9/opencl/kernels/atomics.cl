// No result here depends on the order in which work-items run.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define CONTEND(prefix, space, T, cells, v)          \
  prefix##_add(cells, v);                            \
  prefix##_sub(cells + 1, v);                        \
  prefix##_inc(cells + 2);                           \
  prefix##_dec(cells + 3);                           \
  prefix##_min(cells + 4, v);                        \
  prefix##_max(cells + 5, v);                        \
  prefix##_min((space unsigned T *)cells + 6, v | 8); \
  prefix##_max((space unsigned T *)cells + 7, v);    \
  prefix##_and(cells + 8, ~((T)1 << (v & 29)));      \
  prefix##_or(cells + 9, (T)1 << (v & 27));          \
  prefix##_xor(cells + 10, v)

KERNEL global_atomics32(global const int *x, global int *cells) {
  int v = x[get_global_id(0)];
  CONTEND(atomic, global, int, cells, v);
}

KERNEL global_atomics64(global const long *x, global long *cells) {
  long v = x[get_global_id(0)];
  CONTEND(atom, global, long, cells, v);
}

KERNEL local_atomics32(global const int *x, global int *cells) {
  local int shared[11];
  int l = get_local_id(0), v = x[get_global_id(0)];
  if (l < 11) shared[l] = cells[get_group_id(0) * 11 + l];
  barrier(CLK_LOCAL_MEM_FENCE);
  CONTEND(atomic, local, int, shared, v);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (l < 11) cells[get_group_id(0) * 11 + l] = shared[l];
}

// Gen9 has no such message, so the compiler builds a lock.
KERNEL local_atomics64(global const long *x, global long *cells) {
  local long shared[2];
  int l = get_local_id(0);
  long v = x[get_global_id(0)];
  if (l < 2) shared[l] = cells[get_group_id(0) * 2 + l];
  barrier(CLK_LOCAL_MEM_FENCE);
  atom_add(shared, v);
  atom_max(shared + 1, v);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (l < 2) cells[get_group_id(0) * 2 + l] = shared[l];
}

KERNEL atomic_old_values(global int *words, global long *longs, global float *floats,
                         global long *old) {
  local int shared[64];
  int i = get_global_id(0), l = get_local_id(0);
  int seen = shared[l] = words[i];
  long wide = longs[i];
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  old[i] = atomic_cmpxchg(words + i, seen ^ (i & 1), i);
  old[64 + i] = atomic_dec(words + i);
  old[128 + i] = atom_cmpxchg(longs + i, wide ^ (long)(i & 2) << 40, ~wide);
  old[192 + i] = atom_xchg(longs + i, wide >> 3);
  old[256 + i] = as_int(atomic_xchg(floats + i, i * 0.5f));
  old[320 + i] = atomic_cmpxchg(shared + l, seen ^ (i & 4), ~i);
  old[384 + i] = atomic_xchg(shared + l, 9);
}

KERNEL byte_histogram(global const uchar *data, global uint *bins, int count) {
  local uint counts[16];
  int l = get_local_id(0);
  if (l < 16) counts[l] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_global_id(0); i < count; i += get_global_size(0))
    atomic_inc(counts + (data[i] >> 4));
  barrier(CLK_LOCAL_MEM_FENCE);
  if (l < 16) atomic_add(bins + l, counts[l]);
}

KERNEL float_sum_by_exchange(global const uint *x, volatile global uint *sums) {
  uint v = x[get_global_id(0)], seen;
  volatile global uint *sum = sums + (v >> 10 & 3);
  do seen = *sum;
  while (atomic_cmpxchg(sum, seen, as_uint(as_float(seen) + (v & 1023))) != seen);
}
