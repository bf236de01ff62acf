// Kernels that are never run. They draw from ocloc the forms that the corpus lacks: most of all,
// operations on values that the whole thread shares, and on those beside values of each lane.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define PUT(T, value) ((global T *)out)[i + 64 * n++] = (value)
#define START int i = get_global_id(0), n = 0

// Once with a value for each lane, once mixed, and once with none.
#define THRICE(BODY, T, name) \
    KERNEL name##_lanes(global char *out, global T *in) { \
        START; T x = in[i], y = in[i + 1], z = in[i + 2]; BODY(T) } \
    KERNEL name##_mixed(global char *out, global T *in, T first, T x, T z) { \
        START; T y = in[i]; BODY(T) } \
    KERNEL name##_uniform(global char *out, global T *in) { \
        START; T x = in[0], y = in[1], z = in[2]; BODY(T) }

#define CONVERSIONS(T) \
    PUT(char, x); PUT(short, x); PUT(int, x); PUT(long, x); PUT(uchar, y); PUT(uint, y); \
    PUT(half, x); PUT(float, x); PUT(double, x); PUT(double, x * (double)y); \
    PUT(half, (half)x * (half)y); PUT(float, (float)z * (float)y);

#define ARITHMETIC(T) CONVERSIONS(T) \
    PUT(T, x + y); PUT(T, x - y); PUT(T, x * y); PUT(T, -x * z); PUT(T, x / y); PUT(T, -x / z); \
    PUT(T, y / z); PUT(T, y / (T)3); PUT(T, x + (T)3); PUT(T, x * (T)3); PUT(T, min(x, y)); \
    PUT(T, x < y ? z : x); PUT(T, y > (T)3 ? z : (T)5); PUT(T, x - y == 0 ? x : z); PUT(T, -y);

#define INTEGERS(T) ARITHMETIC(T) \
    PUT(T, x & y); PUT(T, x | y); PUT(T, x ^ y); PUT(T, ~x); PUT(T, ~y); PUT(T, x % y); \
    PUT(T, x << y); PUT(T, x >> y); PUT(T, y >> 3); PUT(T, y << 3); PUT(T, clz(x)); \
    PUT(T, popcount(x)); PUT(T, abs(y) * x); PUT(int, in[i + 5] * 77777 - y); PUT(int, i - y); \
    PUT(int, i * -y); PUT(T, add_sat(x, y)); PUT(T, mul_hi(x, y)); PUT(long, (long)x * y); \
    PUT(T, y >> 2 ? x : z); PUT(T, y << 2 ? x : z);

#define FLOATS(T) ARITHMETIC(T) \
    PUT(T, fma(x, y, z)); PUT(T, fma(-x, y, -z)); PUT(T, fma(fabs(y), x, z)); \
    PUT(T, fabs(x) + y); PUT(T, fabs(y) * z); PUT(T, fmax(fabs(y), z)); PUT(T, fmin(-y, z)); \
    PUT(T, floor(x)); PUT(T, ceil(x)); PUT(T, trunc(x)); PUT(T, rint(x)); \
    PUT(T, rint(fabs(y))); PUT(T, rint(-y)); PUT(T, sqrt(x)); PUT(T, rsqrt(x)); \
    PUT(T, clamp(x, (T)0, (T)1)); PUT(T, clamp(x + y, (T)0, (T)1)); \
    PUT(T, clamp(fma(y, y, z), (T)0, (T)1)); PUT(T, fma(y, z, z) > 0 ? x : y);

#define MATH(T) \
    PUT(T, native_exp2(x)); PUT(T, native_log2(x)); PUT(T, native_sin(x)); PUT(T, native_cos(x)); \
    PUT(T, native_recip(x)); PUT(T, native_powr(x, y)); PUT(T, native_powr(y, z)); \
    PUT(T, native_divide(-y, z)); PUT(T, native_divide(x, y)); PUT(T, native_sqrt(x));

THRICE(INTEGERS, char, char)
THRICE(INTEGERS, uchar, uchar)
THRICE(INTEGERS, short, short)
THRICE(INTEGERS, ushort, ushort)
THRICE(INTEGERS, int, int)
THRICE(INTEGERS, uint, uint)
THRICE(INTEGERS, long, long)
THRICE(INTEGERS, ulong, ulong)
THRICE(FLOATS, float, float)
THRICE(FLOATS, double, double)
THRICE(MATH, float, math)

// A half cannot be an argument.
KERNEL half_lanes(global char *out, global half *in) {
    START; half x = in[i], y = in[i + 1], z = in[i + 2]; FLOATS(half)
}
KERNEL half_mixed(global char *out, global half *in) {
    START; half x = in[0], y = in[i + 1], z = in[2]; FLOATS(half)
}
KERNEL half_uniform(global char *out, global half *in) {
    START; half x = in[0], y = in[1], z = in[2]; FLOATS(half)
}

KERNEL vectors(global float *a, global float *b) {
    int i = get_global_id(0);
    vstore3(vload3(i, a) * vload3(0, b), i, a);
    vstore2(vload2(i, b) * vload2(5, a), i, b);
}

#define ATOMICS(p, x) \
    PUT(int, atomic_add(p, x)); PUT(int, atomic_sub(p, x)); PUT(int, atomic_and(p, x)); \
    PUT(int, atomic_or(p, x)); PUT(int, atomic_xor(p, x)); PUT(int, atomic_min(p, x)); \
    PUT(int, atomic_max(p, x)); PUT(int, atomic_xchg(p, x)); PUT(int, atomic_cmpxchg(p, x, i)); \
    atomic_add(p, x); atomic_sub(p, x); atomic_and(p, x); atomic_or(p, x); atomic_xor(p, x); \
    atomic_min(p, x); atomic_max(p, x); atomic_xchg(p, x); atomic_cmpxchg(p, x, i);

KERNEL atomics(global char *out, local int *s, local uint *u) {
    START; ATOMICS(s + i, i) ATOMICS(u + i, (uint)i)
}

#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define WIDE_ATOMICS(p, x) \
    PUT(long, atom_add(p, x)); PUT(long, atom_sub(p, x)); PUT(long, atom_and(p, x)); \
    PUT(long, atom_or(p, x)); PUT(long, atom_xor(p, x)); PUT(long, atom_min(p, x)); \
    PUT(long, atom_max(p, x)); PUT(long, atom_xchg(p, x)); PUT(long, atom_cmpxchg(p, x, x + 1)); \
    atom_add(p, x); atom_sub(p, x); atom_and(p, x); atom_or(p, x); atom_xor(p, x); \
    atom_min(p, x); atom_max(p, x); atom_xchg(p, x); atom_cmpxchg(p, x, x + 1);

KERNEL wide_atomics(global char *out, global long *s, global ulong *u) {
    START; WIDE_ATOMICS(s + i, (long)i) WIDE_ATOMICS(u + i, (ulong)i)
}
#endif

// A small private array stays in registers, where an index is an indirect operand.
KERNEL indexed_registers(global int *x, int n) {
    int i = get_global_id(0), w[8];
    for (int j = 0; j < 8; j++) w[j] = x[i + 64 * j];
    w[n & 7] = x[i + 512];
    w[x[i + 576] & 7] = x[i + 640];
    x[i] = w[n >> 3 & 7] + w[x[i + 704] & 7];
}
