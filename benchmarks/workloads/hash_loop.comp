#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Hashes { uint hashes[]; };
layout(push_constant) uniform Constants { uint n; uint rounds; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) {
        uint h = keys[i];
        for (uint r = 0; r < rounds; r++) {
            h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
            h = (h ^ (h >> 13)) * 0xC2B2AE35u + r;
        }
        hashes[i] = h;
    }
}
