#version 450
// CRC-32 twice: by a constant table of nibbles, and by a shared table of bytes.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Text { uint words[]; };
layout(binding = 1) readonly buffer Spans { uvec2 spans[]; };
layout(binding = 2) writeonly buffer Sums { uvec2 sums[]; };

const uint NIBBLES[16] = {
    0x00000000u, 0x1db71064u, 0x3b6e20c8u, 0x26d930acu,
    0x76dc4190u, 0x6b6b51f4u, 0x4db26158u, 0x5005713cu,
    0xedb88320u, 0xf00f9344u, 0xd6d6a3e8u, 0xcb61b38cu,
    0x9b64c2b0u, 0x86d3d2d4u, 0xa00ae278u, 0xbdbdf21cu
};
shared uint table[256];

uint nibble(uint crc) { return NIBBLES[crc & 15] ^ crc >> 4; }

void main() {
    for (uint n = gl_LocalInvocationIndex; n < 256; n += 64) {
        uint c = n;
        for (int k = 0; k < 8; k++) c = bool(c & 1) ? 0xedb88320u ^ c >> 1 : c >> 1;
        table[n] = c;
    }
    barrier();
    uint id = gl_GlobalInvocationID.x;
    if (id >= spans.length()) return;
    uvec2 crc = uvec2(~0u);
    for (uint i = spans[id].x; i < spans[id].x + spans[id].y; i++) {
        crc ^= words[i >> 2] >> (i & 3) * 8 & 0xff;
        crc = uvec2(nibble(nibble(crc.x)), table[crc.y & 0xff] ^ crc.y >> 8);
    }
    sums[id] = ~crc;
}
