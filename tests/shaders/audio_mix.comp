#version 450
// Mixes 16-bit stereo with Q15 gains and saturation, and encodes it as mu-law.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Track { i16vec2 frames[]; } tracks[3];
layout(binding = 1) writeonly buffer Mix { i16vec2 mixed[]; };
layout(binding = 2) writeonly buffer Phone { uint8_t encoded[]; };
layout(push_constant) uniform Desk { int16_t gains[3]; };

uint8_t muLaw(int16_t value) {
    int magnitude = min(abs(int(value)), 32635) + 132, exponent = findMSB(magnitude) - 7;
    return ~uint8_t((value < 0s ? 0x80 : 0) | exponent << 4 | magnitude >> (exponent + 3) & 15);
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    ivec2 sum = ivec2(0);
    for (int t = 0; t < 3; t++) sum += ivec2(tracks[t].frames[i]) * gains[t] >> 15;
    i16vec2 frame = i16vec2(clamp(sum, -32768, 32767));
    mixed[i] = frame;
    encoded[i] = muLaw(frame.x / 2s + frame.y / 2s);
}
