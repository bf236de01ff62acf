#version 450
// MurmurHash3's 32-bit form, whose tail is a switch that falls through.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Text { uint words[]; };
layout(binding = 1) readonly buffer Spans { uvec2 spans[]; };
layout(binding = 2) writeonly buffer Hashes { uint hashes[]; };

uint byteAt(uint i) { return bitfieldExtract(words[i / 4], int(i % 4 * 8), 8); }
uint rotl(uint x, int n) { return x << n | x >> (32 - n); }
uint scramble(uint k) { return rotl(k * 0xcc9e2d51u, 15) * 0x1b873593u; }

void main() {
    uint at = spans[gl_GlobalInvocationID.x].x, size = spans[gl_GlobalInvocationID.x].y, h = 42;
    for (uint left = size / 4; left-- != 0; at += 4) {
        uint k = 0;
        for (int b = 0; b < 4; b++) k = bitfieldInsert(k, byteAt(at + b), 8 * b, 8);
        h = rotl(h ^ scramble(k), 13) * 5 + 0xe6546b64u;
    }
    uint k = 0;
    switch (size & 3) {
    case 3: k ^= byteAt(at + 2) << 16;
    case 2: k ^= byteAt(at + 1) << 8;
    case 1: k ^= byteAt(at); h ^= scramble(k);
    }
    h ^= size;
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    hashes[gl_GlobalInvocationID.x] = h ^ h >> 16;
}
