#version 450
#define GROUP 128
layout(local_size_x = GROUP) in;
layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Constants { uint n; };
shared float partial[GROUP];

void main() {
    uint i = gl_GlobalInvocationID.x, local = gl_LocalInvocationID.x;
    float value = 0.0;
    if (i < n)
        value = values[i];
    partial[local] = value;
    barrier();
    for (uint stride = GROUP / 2; stride > 0; stride >>= 1) {
        if (local < stride)
            partial[local] += partial[local + stride];
        barrier();
    }
    if (local == 0)
        sums[gl_WorkGroupID.x] = partial[0];
}
