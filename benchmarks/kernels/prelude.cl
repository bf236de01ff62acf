// The part of GLSL that a kernel with a twin may use, in OpenCL C.
typedef float2 vec2;
typedef float4 vec4;
typedef int2 ivec2;
typedef int4 ivec4;
typedef uint2 uvec2;
typedef uint4 uvec4;

static float __attribute__((overloadable)) magnitude(float x) { return fabs(x); }
static vec2 __attribute__((overloadable)) magnitude(vec2 x) { return fabs(x); }
static vec4 __attribute__((overloadable)) magnitude(vec4 x) { return fabs(x); }
static int __attribute__((overloadable)) magnitude(int x) { return abs(x); }

#define float(x) ((float)(x))
#define int(x) ((int)(x))
#define uint(x) ((uint)(x))
#define vec2(...) ((float2)(__VA_ARGS__))
#define vec4(...) ((float4)(__VA_ARGS__))
#define ivec2(...) ((int2)(__VA_ARGS__))
#define ivec4(...) ((int4)(__VA_ARGS__))
#define uvec2(...) ((uint2)(__VA_ARGS__))
#define uvec4(...) ((uint4)(__VA_ARGS__))

#define EACH_AXIS(f) ((uint3)((uint)f(0), (uint)f(1), (uint)f(2)))
#define gl_GlobalInvocationID EACH_AXIS(get_global_id)
#define gl_LocalInvocationID EACH_AXIS(get_local_id)
#define gl_WorkGroupID EACH_AXIS(get_group_id)
#define gl_WorkGroupSize EACH_AXIS(get_local_size)
#define gl_NumWorkGroups EACH_AXIS(get_num_groups)

#define barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd(place, x) atomic_add(&(place), x)
#define atomicMin(place, x) atomic_min(&(place), x)
#define atomicMax(place, x) atomic_max(&(place), x)
#define atomicOr(place, x) atomic_or(&(place), x)
#define atomicExchange(place, x) atomic_xchg(&(place), x)
#define atomicCompSwap(place, old, x) atomic_cmpxchg(&(place), old, x)

#define abs magnitude
#define bitCount(x) ((int)popcount(x))
#define findMSB(x) (31 - (int)clz((uint)(x)))
#define floatBitsToUint as_uint
#define uintBitsToFloat as_float
#define fract(x) ((x) - floor(x))

// GLSL asks as little precision of these as OpenCL does of its native functions.
#define sqrt native_sqrt
#define inversesqrt native_rsqrt
#define exp native_exp
#define exp2 native_exp2
#define log native_log
#define log2 native_log2
#define pow native_powr
#define sin native_sin
#define cos native_cos
