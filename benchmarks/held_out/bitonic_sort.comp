#version 450
#define BLOCK 256
layout(local_size_x = BLOCK) in;
layout(binding = 0) buffer Keys { uint keys[]; };
shared uint block[BLOCK];

void main() {
    uint t = gl_LocalInvocationID.x;
    block[t] = keys[gl_GlobalInvocationID.x];
    barrier();
    for (uint k = 2; k <= BLOCK; k <<= 1) {
        for (uint j = k >> 1; j > 0; j >>= 1) {
            uint partner = t ^ j;
            if (partner > t) {
                uint a = block[t], b = block[partner];
                bool ascending = (t & k) == 0;
                if ((a > b) == ascending) {
                    block[t] = b;
                    block[partner] = a;
                }
            }
            barrier();
        }
    }
    keys[gl_GlobalInvocationID.x] = block[t];
}
