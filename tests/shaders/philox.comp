#version 450
// The Philox 4x32-10 generator, with a 128-bit counter.
layout(local_size_x = 16, local_size_y = 2, local_size_z = 2) in;
layout(binding = 0) writeonly buffer Out { uvec4 numbers[]; };
layout(push_constant) uniform State { uvec4 counter; uvec2 key; } state;

uvec4 advance(uvec4 counter, uint by) {
    for (int i = 0; i < 4 && by != 0; i++) counter[i] = uaddCarry(counter[i], by, by);
    return counter;
}

void main() {
    uvec3 size = gl_NumWorkGroups * gl_WorkGroupSize, p = gl_GlobalInvocationID;
    uint id = (p.z * size.y + p.y) * size.x + p.x;
    uvec4 c = advance(state.counter, id);
    uvec2 key = state.key, high, low;
    for (int r = 0; r < 10; r++, key += uvec2(0x9E3779B9u, 0xBB67AE85u)) {
        umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), c.xz, high, low);
        c.xz = high.yx ^ c.yw ^ key;
        c.yw = low.yx;
    }
    numbers[id] = c;
}
