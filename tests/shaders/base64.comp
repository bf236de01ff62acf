#version 450
// Base64 from bytes to bytes, with padding at the end.
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer In { uint8_t bytes[]; };
layout(binding = 1) writeonly buffer Out { u8vec4 letters[]; };

uint8_t letter(uint six) {
    if (six < 26) return uint8_t(65 + six);
    if (six < 52) return uint8_t(71 + six);
    switch (six) {
    case 62: return uint8_t(43);
    default: return uint8_t(six - 4);
    case 63: return uint8_t(47);
    }
}

void main() {
    int i = int(gl_GlobalInvocationID.x), left = bytes.length() - 3 * i;
    if (left <= 0) return;
    uint bits = 0;
    for (int k = 0; k < 3; k++) bits = bits << 8 | (k < left ? uint(bytes[3 * i + k]) : 0);
    u8vec4 quad = u8vec4(61);
    for (int k = 0; k <= min(left, 3); k++) quad[k] = letter(bits >> (18 - 6 * k) & 63);
    letters[i] = quad;
}
