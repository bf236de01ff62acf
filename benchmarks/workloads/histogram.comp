#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Values { uint values[]; };
layout(binding = 1) buffer Bins { uint bins[]; };
layout(push_constant) uniform Constants { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n)
        atomicAdd(bins[values[i] >> 24], 1u);
}
