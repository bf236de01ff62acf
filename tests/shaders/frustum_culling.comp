#version 450
// Compacts the boxes that planes keep, with a shared counter and one global atomic a workgroup.
layout(local_size_x = 64) in;
struct Plane { ivec3 normal; int distance; };
layout(binding = 0) readonly buffer Boxes { ivec4 boxes[]; };
layout(binding = 1) buffer Counter { uint total; };
layout(binding = 2) writeonly buffer Visible { uint visible[]; };
layout(push_constant) uniform Frustum { Plane planes[4]; uint count; } frustum;
shared uint kept, first;

bool isVisible(ivec4 box) {
    for (int p = 0; p < 4; p++) {
        Plane plane = frustum.planes[p];
        ivec3 terms = (box.xyz + sign(plane.normal) * box.w) * plane.normal;
        if (terms.x + terms.y + terms.z + plane.distance < 0) return false;
    }
    return true;
}

void main() {
    uint i = gl_GlobalInvocationID.x, slot;
    if (gl_LocalInvocationIndex == 0) kept = 0;
    barrier();
    bool keep = i < frustum.count && isVisible(boxes[i]);
    if (keep) slot = atomicAdd(kept, 1);
    barrier();
    if (gl_LocalInvocationIndex == 0) first = atomicAdd(total, kept);
    barrier();
    if (keep) visible[first + slot] = i;
}
