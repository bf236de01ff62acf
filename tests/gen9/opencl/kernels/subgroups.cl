// options: -cl-std=CL2.0
// Each kernel writes one row of `out` for each operation.
#define ROW(n) out[(n) * get_global_size(0) + get_global_id(0)]

KERNEL sub_group_queries(global const int *x, global int *out) {
  int v = x[get_global_id(0)];
  ROW(0) = get_sub_group_local_id();
  ROW(1) = get_sub_group_id();
  ROW(2) = get_sub_group_size();
  ROW(3) = get_max_sub_group_size();
  ROW(4) = get_num_sub_groups();
  ROW(5) = sub_group_any((v & 15) == 3) != 0;
  ROW(6) = sub_group_all((v & 15) != 5) != 0;
  ROW(7) = sub_group_broadcast(v, 2);
}

KERNEL sub_group_reductions(global const int *x, global int *out) {
  int v = x[get_global_id(0)];
  ROW(0) = sub_group_reduce_add((uint)v);
  ROW(1) = sub_group_reduce_min(v);
  ROW(2) = sub_group_reduce_max((uint)v);
  ROW(3) = sub_group_reduce_add((float)(v & 255));
}

KERNEL sub_group_scans(global const int *x, global int *out) {
  int v = x[get_global_id(0)];
  ROW(0) = sub_group_scan_inclusive_add((uint)v);
  ROW(1) = sub_group_scan_exclusive_add((uint)v);
  ROW(2) = sub_group_scan_inclusive_max(v);
}

KERNEL sub_group_shuffles(global const int *x, global int *out, uint lane) {
  int v = x[get_global_id(0)];
  uint size = get_max_sub_group_size();
  ROW(0) = intel_sub_group_shuffle(v, (v >> 4) & (size - 1));
  ROW(1) = intel_sub_group_shuffle_xor(v, 5);
  ROW(2) = intel_sub_group_shuffle(v, lane);
  ROW(3) = intel_sub_group_shuffle_down(v, ~v, 3);
  ROW(4) = intel_sub_group_shuffle_up(~v, v, 2);
}

KERNEL sub_group_longs(global const long *x, global long *out) {
  long v = x[get_global_id(0)];
  ROW(0) = sub_group_reduce_add((ulong)v);
  ROW(1) = intel_sub_group_shuffle(v, v & (get_max_sub_group_size() - 1));
}

KERNEL work_group_functions(global const int *x, global int *out) {
  int v = x[get_global_id(0)];
  ROW(0) = work_group_reduce_max(v);
  ROW(1) = work_group_broadcast(v, 17);
  ROW(2) = work_group_any((v & 63) == 3) != 0;
}
