// options: -cl-intel-greater-than-4GB-buffer-required
// That option makes every buffer access use a 64-bit address.

KERNEL a64_each_size(global uchar *bytes, global short *words, global uint *dwords,
                     global ulong *qwords) {
  size_t i = get_global_id(0);
  uchar b = bytes[i];
  short w = words[i];
  uint d = dwords[i];
  bytes[i] = qwords[i] >> 37;
  words[i] = b * 257 - w;
  dwords[i] = d + w;
  qwords[i] += (ulong)d << 20;
}

KERNEL a64_vectors(global const uint4 *x, global const uchar *bytes, global uint *triples,
                   global ulong2 *pairs) {
  size_t i = get_global_id(0);
  uint4 v = x[i] + x[get_group_id(0)];
  vstore3(v.wzy + convert_uint3(vload3(i, bytes)), i, triples);
  pairs[i] = pairs[i].yx + as_ulong2(v) + as_uint(vload4(0, bytes + i));
}

constant ushort primes[8] = {2, 3, 5, 7, 11, 13, 17, 65521};

KERNEL a64_linked_list(global const uint2 *nodes, global uint *out, global uint *visits) {
  uint at = get_global_id(0), sum = 0;
  for (int hops = 0; hops < 12 && at % 7 != 6; hops++) {
    uint2 node = nodes[at];
    atomic_inc(visits + at);
    sum += node.y * primes[node.y & 7];
    at = node.x & 63;
  }
  out[get_global_id(0)] = sum;
}
