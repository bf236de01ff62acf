#version 450
// Fractal gradient noise, from constant tables of vectors and structs.
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) writeonly buffer Out { float heights[16][16]; };
struct Octave { mat2 turn; float gain; bool ridged; };
const vec2 GRADIENTS[8] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}, {.7, .7}, {-.7, .7}, {.7, -.7}, {-.7, -.7}};
const Octave OCTAVES[3] = {
    {mat2(1), 1.0, false}, {mat2(1.6, 1.2, -1.2, 1.6), 0.5, true}, {mat2(0, 4, -4, 0), 0.25, false}};

float corner(ivec2 cell, vec2 f, ivec2 step) {
    uvec2 h = uvec2(cell + step) * uvec2(1597334673u, 3812015801u);
    return dot(GRADIENTS[(h.x ^ h.y) * 1597334673u >> 20 & 7], f - step);
}

float noise(vec2 p) {
    ivec2 cell = ivec2(floor(p));
    vec2 f = fract(p), u = f * f * (3 - 2 * f);
    return mix(mix(corner(cell, f, ivec2(0)), corner(cell, f, ivec2(1, 0)), u.x),
               mix(corner(cell, f, ivec2(0, 1)), corner(cell, f, ivec2(1)), u.x), u.y);
}

void main() {
    uvec2 id = gl_GlobalInvocationID.xy;
    vec2 p = mod(vec2(id) * 0.37 - 3.1, 8.0) - 4;
    float height = 0;
    for (uint o = id.x & 1; o < 3; o++) {
        float n = noise(OCTAVES[o].turn * p);
        height += OCTAVES[o].gain * (OCTAVES[o].ridged ? 1 - abs(n) : n);
    }
    heights[id.y][id.x] = height;
}
