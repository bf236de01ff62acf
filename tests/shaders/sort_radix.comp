#version 450
// A stable sort of each workgroup's keys, four bits a pass, ranked by bit masks.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Keys { uint keys[]; };
layout(push_constant) uniform Range { int firstBit, lastBit; } range;
shared uint members[16][2];
shared uint sorted[64];

void main() {
    uint t = gl_LocalInvocationIndex, key = keys[gl_GlobalInvocationID.x];
    int shift = range.firstBit;
    do {
        if (t < 32) members[t / 2][t % 2] = 0;
        barrier();
        uint digit = bitfieldExtract(key, shift, 4);
        atomicOr(members[digit][t / 32], 1u << (t % 32));
        barrier();
        int rank = 0;
        for (uint d = 0; d < digit; ++d) {
            ivec2 counts = bitCount(uvec2(members[d][0], members[d][1]));
            rank += counts.x + counts.y;
        }
        if (t >= 32) rank += bitCount(members[digit][0]);
        rank += bitCount(members[digit][t / 32] & ((1u << (t % 32)) - 1));
        sorted[rank] = key;
        barrier();
        key = sorted[t];
    } while ((shift += 4) < range.lastBit);
    keys[gl_GlobalInvocationID.x] = key;
}
