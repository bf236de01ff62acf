#version 450
// Walks rays through a grid of bits, in integers, stepping along the nearest axis.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Grid { uint rows[16][16]; };
layout(binding = 1) readonly buffer Rays { ivec4 directions[]; };
layout(binding = 2) writeonly buffer Hits { ivec4 hits[]; };

bool inside(ivec3 p) { return all(lessThan(uvec3(p), uvec3(16))); }
bool solid(ivec3 p) { return (rows[p.z][p.y] >> p.x & 1) != 0; }

ivec4 walk(ivec3 direction) {
    ivec3 p = ivec3(8), delta = 65536 / max(abs(direction), 1), next = delta / 2;
    for (int steps = 0;; steps++) {
        if (!inside(p)) return ivec4(p, -steps);
        if (steps > 0 && solid(p)) return ivec4(p, steps);
        if (steps == 40) break;
        bvec3 nearest = lessThanEqual(next, min(next.yzx, next.zxy));
        next += mix(ivec3(0), delta, nearest);
        p += ivec3(nearest) * sign(direction);
    }
    return ivec4(-1);
}

void main() { hits[gl_GlobalInvocationID.x] = walk(directions[gl_GlobalInvocationID.x].xyz); }
