// A sub-group reads or writes consecutive memory with one message.

KERNEL block_dwords(global const uint *x, global uint *out) {
  uint start = (get_global_id(0) - get_sub_group_local_id()) * 4;
  uint4 v = intel_sub_group_block_read4(x + start);
  uint first = intel_sub_group_block_read(x + start + 1);
  intel_sub_group_block_write4(out + start, v * (uint4)(1, 2, 3, 4) + first);
}

KERNEL block_words(global const ushort *x, global ushort *out, global ushort *single) {
  uint start = get_global_id(0) - get_sub_group_local_id();
  ushort2 v = intel_sub_group_block_read_us2(x + start * 2);
  intel_sub_group_block_write_us2(out + start * 2, v.yx);
  intel_sub_group_block_write_us(single + start, intel_sub_group_block_read_us(x + start));
}

KERNEL block_chosen_pointer(global uint *a, global uint *b) {
  uint start = (get_global_id(0) - get_sub_group_local_id()) * 2;
  global uint *p = (get_group_id(0) & 1 ? a : b) + start;
  intel_sub_group_block_write2(p, intel_sub_group_block_read2(p).yx + get_sub_group_local_id());
}
