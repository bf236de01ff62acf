#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Constants { uint n; };

void main() {
    uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
    if (column < n && row < n) {
        float total = 0.0;
        for (uint i = 0; i < n; i++)
            total += a[row * n + i] * b[i * n + column];
        c[row * n + column] = total;
    }
}
