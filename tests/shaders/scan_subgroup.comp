#version 450
// A workgroup's inclusive scan from subgroup scans, right at any subgroup size.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
layout(local_size_x = 96) in;
layout(binding = 0) buffer Data { uvec2 data[]; };
shared uvec2 totals[96];

void main() {
    uvec2 inclusive = subgroupInclusiveAdd(data[gl_GlobalInvocationID.x]);
    if (gl_SubgroupInvocationID == subgroupBallotFindMSB(subgroupBallot(true)))
        totals[gl_SubgroupID] = inclusive;
    barrier();
    uvec2 before = uvec2(0);
    for (uint s = gl_SubgroupInvocationID; s < gl_SubgroupID; s += gl_SubgroupSize)
        before += totals[s];
    data[gl_GlobalInvocationID.x] = inclusive + subgroupAdd(before);
}
