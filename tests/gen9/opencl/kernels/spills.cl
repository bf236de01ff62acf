// More values are live through the loop than the 128 registers hold, at any sub-group size.
#define QUADS (272 / SUB_GROUP_SIZE)
#define EACH_QUAD _Pragma("unroll") for (int q = 0; q < QUADS; q++)

KERNEL register_pressure(global uint4 *state, global const uint *rounds) {
  int i = get_global_id(0);
  uint4 v[QUADS];
  EACH_QUAD v[q] = state[i * QUADS + q];
  for (uint r = rounds[i]; r; r--) {
    EACH_QUAD v[q] += v[(q + 1) % QUADS].yzwx;
  }
  EACH_QUAD state[i * QUADS + q] = v[q];
}
