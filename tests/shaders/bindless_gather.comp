#version 450
// Each job names the buffers that it reads and writes.
#extension GL_EXT_nonuniform_qualifier : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Jobs { uvec4 jobs[]; };
layout(binding = 1) readonly buffer Source { int bias; int items[]; } sources[4];
layout(binding = 2) buffer Target { int hits; int items[]; } targets[3];
layout(binding = 3) uniform Scale { ivec4 factors; } scales[2];

void main() {
    uint i = gl_GlobalInvocationID.x;
    uvec4 job = jobs[i];
    uint from = job.x % 4, to = job.y % 3;
    uint lengths[4];
    for (int s = 0; s < 4; s++) lengths[s] = sources[s].items.length();
    int item = sources[nonuniformEXT(from)].items[job.z % lengths[from]];
    item = item * scales[gl_WorkGroupID.x & 1].factors[job.w & 3] + sources[nonuniformEXT(from)].bias;
    targets[nonuniformEXT(to)].items[i] = item;
    atomicAdd(targets[nonuniformEXT(to)].hits, 1);
}
