#version 450
// Peels off one bin at a time, so that each subgroup makes one atomic for each distinct bin.
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
struct Bin { int count, sum, least, bits; };
layout(binding = 0) readonly buffer In { int values[]; };
layout(binding = 1) buffer Out { Bin bins[8]; };

void main() {
    int value = values[gl_GlobalInvocationID.x], bin = value & 7;
    for (bool done = false; !done;) {
        if (subgroupBroadcastFirst(bin) == bin) {
            Bin part = Bin(subgroupAdd(1), subgroupAdd(value), subgroupMin(value), subgroupXor(value));
            if (subgroupElect()) {
                atomicAdd(bins[bin].count, part.count);
                atomicAdd(bins[bin].sum, part.sum);
                atomicMin(bins[bin].least, part.least);
                atomicXor(bins[bin].bits, part.bits);
            }
            done = true;
        }
    }
}
