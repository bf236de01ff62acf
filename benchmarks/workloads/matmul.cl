__attribute__((reqd_work_group_size(16, 8, 1)))
kernel void matmul(global const float *a, global const float *b, global float *c, uint n) {
    uint column = get_global_id(0), row = get_global_id(1);
    if (column < n && row < n) {
        float total = 0.0f;
        for (uint i = 0; i < n; i++)
            total += a[row * n + i] * b[i * n + column];
        c[row * n + column] = total;
    }
}
