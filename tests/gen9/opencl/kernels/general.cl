// Control flow, memory, arguments and grids. Every result here is exact.

KERNEL xorshift_mix(global const uint *x, global uint *out, uint seed, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  uint h = x[i] ^ seed;
  h ^= h << 13;
  h ^= h >> 17;
  h = h * 0x9E3779B1u + ~i;
  out[i] = (h | (uint)((int)x[i] >> (i & 31))) - (h & 0xFF00u);
}

KERNEL collatz(global const uint *x, global uint *steps, global uint *peak) {
  int i = get_global_id(0);
  uint n = x[i] % 1000 + 1, count = 0;
  uint top = 0;  // starting at n, ocloc 22.43 merges the two variables
  while (n != 1) {
    if (n & 1) {
      n = 3 * n + 1;
      if (n > 20000) break;
      if (n > top) peak[i] = top = n;
    } else {
      n >>= 1;
    }
    count++;
  }
  steps[i] = count;
}

KERNEL nested_loops(global const int *x, global int *out, int rounds) {
  int i = get_global_id(0);
  uint sum = 0;
  for (int r = 0; r < rounds; r++) {
    if (r % 3 == 1) continue;
    for (int j = 0; j < (x[i] & 7); j++) {
      int v = x[(i + j * r) & 63];
      if (v & 4) continue;
      if ((v & 0x30) == 0x30) break;
      sum = sum * 5 + v;
    }
    if (rounds > 4 && r == 3) out[64 + i] = sum;
  }
  out[i] = sum;
}

KERNEL stack_machine(global const uint *program, global uint *out) {
  int i = get_global_id(0);
  uint top = i, below = 7, code = program[i];
  for (; code; code >>= 4) {
    switch (code & 15) {
      case 0: top += below; break;
      case 1: top ^= program[top & 63];  // falls through
      case 2: below = top * 3; break;
      case 5: out[64 + i] = top; break;
      case 7: case 8: top = top >> 3 | below << 5; break;
      case 13: out[i] = ~top; return;
      default: top++;
    }
  }
  out[i] = top - below;
}

// The loop has two entries, so no nesting of if and while can express it.
KERNEL irreducible(global const uint *x, global uint *out) {
  int i = get_global_id(0);
  uint v = x[i], fuel = (v >> 8 & 15) + 1;
  if (v & 1) goto second;
first:
  v = v * 33 + x[v & 63];
  if ((v & 7) == 3) goto done;
second:
  v ^= x[v >> 4 & 63] >> 3;
  if (--fuel) goto first;
  out[64 + i] = v;
done:
  out[i] = v + fuel;
}

KERNEL search_with_exits(global const uint *x, global uint *out) {
  int i = get_global_id(0);
  uint key = x[i];
  for (int row = 0; row < 2 + (key & 3); row++) {
    for (int column = 0; column < 1 + (key >> 2 & 7); column++) {
      uint v = x[(row * 8 + column + i) & 63];
      if ((v & 15) == (key >> 8 & 15)) {
        out[i] = row << 8 | column;
        goto found;
      }
      if ((v & 31) == 9) return;
    }
  }
  out[i] = -1;
found:
  out[64 + i] = key;
}

__attribute__((noinline)) uint gcd(uint a, uint b) {
  while (b) {
    uint rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

__attribute__((noinline)) uint lcm(uint a, uint b) {
  if (a == 0 || b == 0) return 0;
  return a / gcd(a, b) * b;
}

KERNEL subroutines(global const uint *x, global const uint *y, global uint *out) {
  int i = get_global_id(0);
  uint a = x[i] & 0xFFF, b = y[i] & 0x3FC;
  out[i] = gcd(a, b);
  if (a & 2) out[64 + i] = lcm(a, b + 6);
}

KERNEL tree_reduction(global const int *x, global int *out) {
  local uint partial[64];
  int l = get_local_id(0);
  partial[l] = x[get_global_id(0)];
  for (int half_size = get_local_size(0) / 2; half_size; half_size >>= 1) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < half_size) partial[l] += partial[l + half_size];
  }
  if (l == 0) out[get_group_id(0)] = partial[0];
}

KERNEL local_pointers(global const uint *x, global uint *out, local uchar *tags, local uint4 *quads,
                      local ushort *words) {
  local uint fixed[5];
  int l = get_local_id(0), n = get_local_size(0), i = get_global_id(0);
  uint v = x[i];
  tags[l] = v >> 3;
  quads[l] = (uint4)(v, ~v, v << 1, l);
  words[l] = v >> 9;
  if (l < 5) fixed[l] = v * 7;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint4 q = quads[n - 1 - l];
  out[i] = q.x * 3 + q.y + (q.z ^ q.w) + tags[(l + 1) % n] + words[(l + 7) % n] * fixed[v % 5];
}

KERNEL global_fence(global uint *staging, global uint *out) {
  int i = get_global_id(0), l = get_local_id(0), n = get_local_size(0);
  staging[i] = staging[i] * 3 + l;
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
  out[i] = staging[i - l + (n - 1 - l)];
}

__attribute__((reqd_work_group_size(8, 8, 1)))
KERNEL tiled_transpose(global const float *x, global float *out, int rows, int columns) {
  local float tile[8][9];
  int lx = get_local_id(0), ly = get_local_id(1);
  int gx = get_group_id(0) * 8, gy = get_group_id(1) * 8;
  if (gx + lx < columns && gy + ly < rows) tile[ly][lx] = x[(gy + ly) * columns + gx + lx];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (gy + lx < rows && gx + ly < columns) out[(gx + ly) * rows + gy + lx] = tile[lx][ly];
}

KERNEL grid_queries(global uint4 *out) {
  size_t i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) +
             get_global_id(0);
#define PACK(query) (uint)(query(0) | query(1) << 8 | query(2) << 16)
  out[2 * i] = (uint4)(PACK(get_global_id), PACK(get_local_id), PACK(get_group_id), get_work_dim());
  out[2 * i + 1] = (uint4)(PACK(get_global_size), PACK(get_local_size), PACK(get_num_groups),
                           PACK(get_global_offset));
}

KERNEL box_blur(global const uchar *image, global uchar *out, int width, int height) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x >= width || y >= height) return;
  ushort sum = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      sum += image[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
  out[y * width + x] = sum / 9;
}

KERNEL narrow_types(global const char *a, global const ushort *b, global char *bytes,
                    global short *words, global int *dwords) {
  int i = get_global_id(0);
  char c = a[i];
  uchar u = a[63 - i];
  short s = b[i];
  bytes[i] = c * u + (c >> 2) - (u >> 3);
  bytes[64 + i] = c < (char)u ? c / (char)(u | 2) : u % (uchar)(c | 1);
  words[i] = s * c - (b[i] >> (u & 15)) + (s >> (c & 15));
  dwords[i] = s * u + b[i] * c;
}

KERNEL narrow_vectors(global const uchar4 *pixels, global const short *samples, global uchar4 *out,
                      global short *mixed) {
  int i = get_global_id(0);
  uchar4 p = pixels[i], q = pixels[63 - i].wzyx;
  out[i] = (p > q ? p - q : p * q) ^ (p >> (uchar4)(1, 2, 3, 4));
  short3 s = vload3(i, samples + 1);
  vstore3(s.zxy ^ (s >> (short)3) ^ convert_short3(p.xyz), i, mixed + 1);
}

KERNEL wide_vectors(global const uint8 *x, global const uint *masks, global uint8 *out) {
  int i = get_global_id(0);
  uint8 v = x[i];
  uint4 picked = shuffle2(v.lo, v.hi, (uint4)(masks[i]) >> (uint4)(0, 3, 6, 9));
  out[i] = (uint8)(v.odd + v.even, picked) + (any(as_int8(v) > 0x70000000) ? 1 : 0) +
           (all(as_int4(picked) < 0) ? 2 : 0);
}

typedef struct {
  char tag;
  short bias;
  int scale;
  long offset;
  uint table[3];
  float weight;
} Settings;

KERNEL struct_by_value(global const uint *x, global ulong *out, Settings s) {
  int i = get_global_id(0);
  out[i] = (ulong)s.offset + x[i] * s.scale + s.bias * s.tag + s.table[x[i] % 3] + (int)s.weight;
}

KERNEL vectors_by_value(global uint4 *out, char c, uint4 v, ushort s, float2 f, ulong l, uchar4 b,
                        int3 t, short8 w) {
  uint i = get_global_id(0);
  out[i] = v * i + convert_uint4(b) * c + (uint4)(s, f.x * f.y, l >> (i & 63), t.x + t.y * t.z) +
           as_uint4(convert_int4(w.lo) - convert_int4(w.hi) * 2);
}

typedef struct {
  uchar kind;
  ushort count;
  int value;
  ulong key;
} Record;

KERNEL records(global Record *items) {
  global Record *r = items + get_global_id(0);
  if (r->kind & 1) r->count += r->kind;
  r->key ^= (long)r->value << (r->count & 31);
  r->kind >>= 1;
}

KERNEL small_private_array(global const uint *x, global uint *out) {
  int i = get_global_id(0);
  uint v = x[i], bins[6];
  for (int j = 0; j < 6; j++) bins[j] = v * (j + 1);
  bins[v % 6] ^= 0x5555;
  bins[(v >> 8) % 6] += i;
  out[i] = bins[(v >> 16) % 6] + bins[2];
}

KERNEL large_private_array(global const uint *x, global uint *out) {
  int i = get_global_id(0);
  uint v = x[i], words[150];
  uchar marks[90];
#pragma nounroll
  for (int j = 0; j < 150; j++) words[j] = v = v * 1664525 + 1013904223;
#pragma nounroll
  for (int j = 0; j < 90; j++) marks[j] = words[j + 60] >> 11;
#pragma nounroll
  for (int j = 0; j < 20; j++) {
    v += words[v % 150] + marks[v % 90];
    words[(v >> 7) % 150] = v;
  }
  out[i] = v;
}

constant uint crc_nibbles[16] = {
    0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
    0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C, 0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
constant char digits[] = "0123456789abcdef";

KERNEL constant_tables(global const uint *x, constant short *weights, global uint *out,
                       global char *text) {
  int i = get_global_id(0);
  uint crc = ~x[i];
  for (int j = 0; j < 8; j++) crc = crc >> 4 ^ crc_nibbles[crc & 15];
  out[i] = ~crc + weights[crc & 7] * weights[3];
  text[i] = digits[crc >> 28];
}

// The buffer that a lane uses is known only at run time.
KERNEL chosen_pointer(global uint *a, global uint *b, global const uint *x, global uint *first) {
  int i = get_global_id(0);
  global uint *p = x[i] & 1 ? a : b;
  p[i] += x[i];
  if (i == 5) first[0] = 1;
}

KERNEL divide32(global const int *x, global const int *y, global int *out) {
  int i = get_global_id(0), a = x[i], b = y[i];
  if (b == 0 || (a == INT_MIN && b == -1)) b = 3;
  vstore8((int8)(a / b, a % b, (uint)a / b, (uint)a % b, a / 7, a % -10, (uint)a / 1000, a / 16), i,
          out);
}

KERNEL arithmetic64(global const long *x, global const long *y, global long *out) {
  int i = get_global_id(0);
  long a = x[i], b = y[i];
  ulong u = a, v = b;
  vstore8((long8)(u + v, u - v, u * v, u << b, a >> b, u >> b, (a < b) + 2 * (u < v) + 4 * (a == b),
                  (long)(int)a * (int)b ^ (ulong)(uint)a * (uint)b << 1 ^ -u),
          i, out);
}

KERNEL divide_u64(global const ulong *x, global const ulong *y, global ulong *out) {
  int i = get_global_id(0);
  ulong a = x[i], b = y[i] ? y[i] : 3;
  vstore2((ulong2)(a / b, a % 1000003), i, out);
}

KERNEL divide_i64(global const long *x, global const long *y, global long *out) {
  int i = get_global_id(0);
  long a = x[i], b = y[i];
  if (b == 0 || (a == LONG_MIN && b == -1)) b = 3;
  out[i] = a % b;
}

KERNEL carry_chain(global const uint4 *x, global const uint4 *y, global uint4 *out) {
  int i = get_global_id(0);
  uint4 a = x[i], b = y[i], sum;
  ulong t = (ulong)a.x + b.x;
  sum.x = t;
  sum.y = t = (t >> 32) + a.y + b.y;
  sum.z = t = (t >> 32) + (ulong)a.z * b.z;
  sum.w = (t >> 32) + mul_hi(a.w, b.w);
  out[i] = sum;
}
