#version 450
// A 3x3 median by insertion sort, in workgroups that overhang the image.
layout(local_size_x = 5, local_size_y = 7) in;
layout(binding = 0) readonly buffer Source { int pixels[]; } source;
layout(binding = 1) writeonly buffer Target { int pixels[]; } target;
layout(push_constant) uniform Image { ivec2 size; };

void sort(inout int window[9]) {
    for (int i = 1; i < window.length(); i++) {
        int held = window[i], j = i;
        for (; j > 0 && window[j - 1] > held; j--) window[j] = window[j - 1];
        window[j] = held;
    }
}

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(p, size))) return;
    int window[9], n = 0;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++) {
            ivec2 q = clamp(p + ivec2(x, y), ivec2(0), size - 1);
            window[n++] = source.pixels[q.y * size.x + q.x];
        }
    sort(window);
    target.pixels[p.y * size.x + p.x] = window[4];
}
