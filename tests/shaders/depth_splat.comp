#version 450
// Splats points with 64-bit atomics on depth and id, through two views of one binding.
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_atomic_int64 : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer AsFloats { vec4 points[]; };
layout(binding = 0) readonly buffer AsBits { uint bits[]; };
layout(binding = 1) buffer Frame { uint64_t checksum; uint64_t pixels[8][8]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    ivec2 p = ivec2(roundEven(points[i].xy * 4)) + 4;
    if (p != clamp(p, 0, 7)) return;
    uint64_t key = uint64_t(bits[4 * i + 2] & 0x7fffffff) << 32 | i;
    atomicMin(pixels[p.y][p.x], key);
    atomicAdd(checksum, key);
}
