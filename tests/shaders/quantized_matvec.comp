#version 450
// A matrix of 8-bit blocks with half-float scales, times a vector of 8-bit values.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 16) in;
layout(constant_id = 0) const uint BLOCKS = 1;
struct Block { float16_t scale; int8_t weights[16]; };
layout(binding = 0) readonly buffer Matrix { Block blocks[]; };
layout(binding = 1) readonly buffer Vector { i8vec4 x[]; };
layout(binding = 2) writeonly buffer Out { float16_t y[]; };

void main() {
    uint row = gl_GlobalInvocationID.x;
    float partial[BLOCKS];
    for (uint b = 0; b < BLOCKS; b++) {
        int sum = 0;
        [[unroll]] for (uint k = 0; k < 16; k++)
            sum += int(blocks[row * BLOCKS + b].weights[k]) * x[b * 4 + k / 4][k % 4];
        partial[b] = sum * float(blocks[row * BLOCKS + b].scale);
    }
    float total = 0;
    for (uint b = BLOCKS; b-- > 0;) total += partial[b];
    y[row] = max(float16_t(total), float16_t(total) * 0.125hf);
}
