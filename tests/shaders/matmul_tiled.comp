#version 450
// Tiles in shared memory, and several columns for each invocation, at sizes that the host picks.
layout(local_size_x_id = 0, local_size_y_id = 1) in;
layout(constant_id = 2) const uint TILE = 4;
layout(constant_id = 3) const uint COLUMNS = 1;
layout(constant_id = 4) const float SCALE = 1.0;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Shape { uint m, n, k; } shape;
shared float left[TILE][TILE + 1], right[TILE][TILE * COLUMNS];

void main() {
    uvec2 t = gl_LocalInvocationID.xy, p = gl_GlobalInvocationID.xy * uvec2(COLUMNS, 1);
    float sums[COLUMNS];
    for (uint j = 0; j < COLUMNS; j++) sums[j] = 0;
    for (uint base = 0; base < shape.k; base += TILE) {
        left[t.y][t.x] = p.y < shape.m && base + t.x < shape.k ? a[p.y * shape.k + base + t.x] : 0;
        for (uint j = 0; j < COLUMNS; j++) {
            bool inside = base + t.y < shape.k && p.x + j < shape.n;
            right[t.y][t.x * COLUMNS + j] = inside ? b[(base + t.y) * shape.n + p.x + j] : 0;
        }
        barrier();
        for (uint i = 0; i < TILE; i++)
            for (uint j = 0; j < COLUMNS; j++) sums[j] += left[t.y][i] * right[i][t.x * COLUMNS + j];
        barrier();
    }
    for (uint j = 0; j < COLUMNS && p.x + j < shape.n && p.y < shape.m; j++)
        c[p.y * shape.n + p.x + j] = SCALE * sums[j];
}
