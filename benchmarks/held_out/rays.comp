#version 450
layout(local_size_x = 64) in;

// A leaf has `count` triangles from `first`. Any other node has children `first` and `first + 1`.
struct Node { vec3 low; uint first; vec3 high; uint count; };
struct Triangle { vec3 a; vec3 b; vec3 c; };
struct Ray { vec3 origin; vec3 direction; };

layout(binding = 0) readonly buffer Nodes { Node nodes[]; };
layout(binding = 1) readonly buffer Triangles { Triangle triangles[]; };
layout(binding = 2) readonly buffer Rays { Ray rays[]; };
layout(binding = 3) writeonly buffer Distances { float distances[]; };
layout(push_constant) uniform Constants { uint n; float far; };

bool hits_box(Ray ray, vec3 reciprocal, Node node, float nearest) {
    vec3 t0 = (node.low - ray.origin) * reciprocal, t1 = (node.high - ray.origin) * reciprocal;
    vec3 entries = min(t0, t1), exits = max(t0, t1);
    float entry = max(max(entries.x, entries.y), max(entries.z, 0.0));
    return entry <= min(min(exits.x, exits.y), min(exits.z, nearest));
}

// The Moeller-Trumbore test.
float distance_to(Ray ray, Triangle triangle) {
    vec3 edge1 = triangle.b - triangle.a, edge2 = triangle.c - triangle.a;
    vec3 p = cross(ray.direction, edge2);
    float determinant = dot(edge1, p);
    if (abs(determinant) < 1e-8)
        return far;
    float reciprocal = 1.0 / determinant;
    vec3 s = ray.origin - triangle.a;
    float u = dot(s, p) * reciprocal;
    if (u < 0.0 || u > 1.0)
        return far;
    vec3 q = cross(s, edge1);
    float v = dot(ray.direction, q) * reciprocal;
    if (v < 0.0 || u + v > 1.0)
        return far;
    float t = dot(edge2, q) * reciprocal;
    return t > 0.0 ? t : far;
}

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n)
        return;
    Ray ray = rays[id];
    vec3 reciprocal = 1.0 / ray.direction;
    float nearest = far;
    uint stack[32];
    uint size = 0;
    stack[size++] = 0;
    while (size > 0) {
        Node node = nodes[stack[--size]];
        if (!hits_box(ray, reciprocal, node, nearest))
            continue;
        if (node.count > 0) {
            for (uint i = 0; i < node.count; i++)
                nearest = min(nearest, distance_to(ray, triangles[node.first + i]));
        } else {
            stack[size++] = node.first + 1;
            stack[size++] = node.first;
        }
    }
    distances[id] = nearest;
}
