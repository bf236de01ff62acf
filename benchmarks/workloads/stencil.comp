#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Blurred { float blurred[]; };
layout(push_constant) uniform Constants { int size; };

void main() {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x < size && y < size) {
        float total = 0.0;
        for (int dy = -1; dy <= 1; dy++) {
            for (int dx = -1; dx <= 1; dx++) {
                int row = clamp(y + dy, 0, size - 1), column = clamp(x + dx, 0, size - 1);
                total += source[row * size + column];
            }
        }
        blurred[y * size + x] = total * (1.0 / 9.0);
    }
}
