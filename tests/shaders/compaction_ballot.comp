#version 450
// Keeps odd values, with one atomic for each subgroup.
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 80) in;
layout(binding = 0) readonly buffer In { uint values[]; };
layout(binding = 1) buffer Counter { uint total; };
layout(binding = 2) writeonly buffer Out { uint kept[]; };

void main() {
    uint value = values[gl_GlobalInvocationID.x];
    bool keep = (value & 1) != 0;
    if (!subgroupAny(keep)) return;
    uvec4 votes = subgroupBallot(keep);
    uint base;
    if (subgroupElect()) base = atomicAdd(total, subgroupBallotBitCount(votes));
    base = subgroupBroadcastFirst(base);
    if (keep) kept[base + subgroupBallotExclusiveBitCount(votes)] = value;
}
