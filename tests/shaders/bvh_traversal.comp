#version 450
// The nearest sphere along each ray, through a bounding-volume hierarchy with a stack.
layout(local_size_x = 8, local_size_y = 8) in;
struct Node { vec3 low; int left; vec3 high; int right; };  // a leaf has left < 0
struct Ray { vec3 origin, direction; };
struct Hit { float t; int sphere; };
layout(set = 0, binding = 0) readonly buffer Nodes { Node nodes[]; };
layout(set = 0, binding = 1) readonly buffer Spheres { vec4 spheres[]; };
layout(set = 1, binding = 0) writeonly buffer Ids { int ids[]; };
layout(set = 1, binding = 1) writeonly buffer Shades { vec4 shades[]; };

bool hitsBox(Ray ray, Node node, float limit) {
    vec3 a = (node.low - ray.origin) / ray.direction, b = (node.high - ray.origin) / ray.direction;
    vec3 enter = min(a, b), leave = max(a, b);
    return max(max(enter.x, enter.y), max(enter.z, 0)) <= min(min(leave.x, leave.y), min(leave.z, limit));
}

bool hitsSphere(Ray ray, vec4 sphere, out float t) {
    vec3 to = sphere.xyz - ray.origin;
    float along = dot(to, ray.direction), inside = sphere.w * sphere.w - dot(to, to) + along * along;
    if (inside < 0) return false;
    t = along - sqrt(inside);
    return t > 0;
}

Hit trace(Ray ray) {
    Hit best = Hit(1e30, -1);
    int stack[16], top = 0;
    stack[top++] = 0;
    while (top > 0) {
        Node node = nodes[stack[--top]];
        if (!hitsBox(ray, node, best.t)) continue;
        float t;
        if (node.left >= 0) {
            stack[top++] = node.right;
            stack[top++] = node.left;
        } else if (hitsSphere(ray, spheres[node.right], t) && t < best.t) {
            best = Hit(t, node.right);
        }
    }
    return best;
}

void main() {
    uvec2 size = gl_NumWorkGroups.xy * gl_WorkGroupSize.xy;
    uint pixel = gl_GlobalInvocationID.y * size.x + gl_GlobalInvocationID.x;
    vec2 uv = (gl_GlobalInvocationID.xy + 0.5) / size * 2 - 1;
    Ray ray = Ray(vec3(0, 0, -4), normalize(vec3(uv, 2)));
    Hit hit = trace(ray);
    ids[pixel] = hit.sphere;
    if (hit.sphere < 0) {
        shades[pixel] = vec4(ray.direction, 0);
        return;
    }
    vec3 normal = normalize(ray.origin + hit.t * ray.direction - spheres[hit.sphere].xyz);
    shades[pixel] = vec4(reflect(ray.direction, normal), hit.t);
}
