#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) writeonly buffer Counts { uint counts[]; };
layout(push_constant) uniform Constants { uint size; uint limit; float pitch; };

// The orbit is chaotic: a fused multiply-add would change the counts, so `precise` forbids it.
void main() {
    uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
    if (column < size && row < size) {
        precise float cx = float(column) * pitch - 2.0;
        precise float cy = float(row) * pitch - 1.5;
        precise float x = 0.0, y = 0.0;
        uint count = 0;
        while (count < limit) {
            precise float xx = x * x, yy = y * y, norm = xx + yy;
            if (norm > 4.0)
                break;
            y = 2.0 * x * y + cy;
            x = xx - yy + cx;
            count++;
        }
        counts[row * size + column] = count;
    }
}
