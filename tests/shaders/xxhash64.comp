#version 450
// xxHash64 of byte strings of any length.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Text { uint8_t text[]; };
layout(binding = 1) readonly buffer Spans { uvec2 spans[]; };
layout(binding = 2) writeonly buffer Hashes { uint64_t hashes[]; };
layout(push_constant) uniform Seed { uint64_t seed; };

const uint64_t P1 = 0x9E3779B185EBCA87ul, P2 = 0xC2B2AE3D27D4EB4Ful, P3 = 0x165667B19E3779F9ul;
const uint64_t P4 = 0x85EBCA77C2B2AE63ul, P5 = 0x27D4EB2F165667C5ul;
uint cursor;

uint64_t rotl(uint64_t x, int n) { return x << n | x >> (64 - n); }
uint64_t mixIn(uint64_t sum, uint64_t word) { return rotl(sum + word * P2, 31) * P1; }

uint read32() {
    cursor += 4;
    return pack32(u8vec4(text[cursor - 4], text[cursor - 3], text[cursor - 2], text[cursor - 1]));
}

uint64_t read64() {
    uint low = read32();
    return packUint2x32(uvec2(low, read32()));
}

void main() {
    uvec2 span = spans[gl_GlobalInvocationID.x];
    cursor = span.x;
    uint end = span.x + span.y;
    uint64_t h = seed + P5;
    if (span.y >= 32) {
        u64vec4 v = seed + u64vec4(P1 + P2, P2, 0, -P1);
        do {
            for (int i = 0; i < 4; i++) v[i] = mixIn(v[i], read64());
        } while (cursor + 32 <= end);
        h = rotl(v.x, 1) + rotl(v.y, 7) + rotl(v.z, 12) + rotl(v.w, 18);
        for (int i = 0; i < 4; i++) h = (h ^ mixIn(0, v[i])) * P1 + P4;
    }
    h += span.y;
    while (cursor + 8 <= end) h = rotl(h ^ mixIn(0, read64()), 27) * P1 + P4;
    if (cursor + 4 <= end) h = rotl(h ^ read32() * P1, 23) * P2 + P3;
    while (cursor < end) h = rotl(h ^ text[cursor++] * P5, 11) * P1;
    h = (h ^ h >> 33) * P2;
    h = (h ^ h >> 29) * P3;
    hashes[gl_GlobalInvocationID.x] = h ^ h >> 32;
}
