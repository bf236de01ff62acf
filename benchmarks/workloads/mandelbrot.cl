// The orbit is chaotic: a fused multiply-add would change the counts.
#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(8, 8, 1)))
kernel void mandelbrot(global uint *counts, uint size, uint limit, float pitch) {
    uint column = get_global_id(0), row = get_global_id(1);
    if (column < size && row < size) {
        float cx = (float)column * pitch - 2.0f;
        float cy = (float)row * pitch - 1.5f;
        float x = 0.0f, y = 0.0f;
        uint count = 0;
        while (count < limit) {
            float xx = x * x, yy = y * y;
            if (xx + yy > 4.0f)
                break;
            y = 2.0f * x * y + cy;
            x = xx - yy + cx;
            count++;
        }
        counts[row * size + column] = count;
    }
}
