__attribute__((reqd_work_group_size(16, 8, 1)))
kernel void stencil(global const float *source, global float *blurred, int size) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < size && y < size) {
        float total = 0.0f;
        // Unrolled, as the builder kernel's Python loops are.
        #pragma unroll
        for (int dy = -1; dy <= 1; dy++) {
            #pragma unroll
            for (int dx = -1; dx <= 1; dx++) {
                int row = clamp(y + dy, 0, size - 1), column = clamp(x + dx, 0, size - 1);
                total += source[row * size + column];
            }
        }
        blurred[y * size + x] = total * (1.0f / 9.0f);
    }
}
