#version 450
// A softmax of each row, reduced by subgroups and then through shared memory.
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Rows { float logits[]; };
layout(push_constant) uniform Options { uint columns; float temperature; };
shared float parts[64];

float reduce(float x, const bool isMax) {
    x = isMax ? subgroupMax(x) : subgroupAdd(x);
    barrier();
    if (subgroupElect()) parts[gl_SubgroupID] = x;
    barrier();
    x = parts[0];
    for (uint s = 1; s < gl_NumSubgroups; s++) x = isMax ? max(x, parts[s]) : x + parts[s];
    return x;
}

void main() {
    uint first = gl_WorkGroupID.x * columns + gl_LocalInvocationID.x, end = (gl_WorkGroupID.x + 1) * columns;
    float top = uintBitsToFloat(0xff800000u), sum = 0;
    for (uint i = first; i < end; i += 64) top = max(top, logits[i]);
    top = reduce(top, true);
    for (uint i = first; i < end; i += 64) sum += exp((logits[i] - top) / temperature);
    sum = reduce(sum, false);
    for (uint i = first; i < end; i += 64) logits[i] = exp((logits[i] - top) / temperature - log(sum));
}
