#version 450
// Sorts, differences and filters runs of eight lanes, which every subgroup size here holds whole.
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer In { int values[]; };
layout(binding = 1) writeonly buffer Out { ivec4 results[][2]; };

int sortEight(int x, uint lane) {
    for (uint size = 2; size <= 8; size *= 2)
        for (uint stride = size / 2; stride != 0; stride /= 2) {
            int other = subgroupShuffleXor(x, stride);
            x = ((lane & size) == 0) == ((lane & stride) == 0) ? min(x, other) : max(x, other);
        }
    return x;
}

void main() {
    uint i = gl_WorkGroupID.x * 64 + gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
    uint lane = gl_SubgroupInvocationID % 8;
    int x = values[i], sorted = sortEight(x, lane);
    int below = subgroupShuffleUp(sorted, 1), above = subgroupShuffleDown(sorted, 2);
    results[i][0] = ivec4(sorted, lane > 0 ? sorted - below : 0, lane < 6 ? above : 0,
                          subgroupShuffle(x, gl_SubgroupInvocationID - lane + (x & 7)));
    results[i][1] = ivec4(subgroupClusteredAdd(x, 4), subgroupClusteredMax(x, 8),
                          subgroupQuadSwapHorizontal(x) - subgroupQuadSwapVertical(x),
                          subgroupQuadSwapDiagonal(x) ^ subgroupQuadBroadcast(x, 2));
}
