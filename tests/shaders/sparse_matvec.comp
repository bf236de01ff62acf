#version 450
// y = alpha * A * x + beta * y, for compressed sparse rows, in a grid-stride loop.
layout(local_size_x = 32) in;
layout(set = 0, binding = 0) readonly buffer Starts { int starts[]; };
layout(set = 0, binding = 3) readonly buffer Columns { int columns[]; };
layout(set = 0, binding = 7) readonly buffer Values { float values[]; };
layout(set = 2, binding = 0) readonly buffer X { float x[]; };
layout(set = 2, binding = 3) buffer Y { float y[]; };
layout(push_constant) uniform Scale { layout(offset = 8) float alpha; float beta; };

void main() {
    for (uint row = gl_GlobalInvocationID.x; row < y.length(); row += gl_NumWorkGroups.x * 32) {
        float sum = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
        y[row] = alpha * sum + beta * y[row];
    }
}
