#version 450
// Sorts key-value pairs in each workgroup. The host picks the size and the direction.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool DESCENDING = false;
const uint COUNT = gl_WorkGroupSize.x * 2;
struct Pair { float key; uint value; };
layout(binding = 0) buffer Data { Pair pairs[]; };
shared Pair tile[COUNT];

bool before(const in Pair a, const in Pair b) {
    return a.key < b.key || (a.key == b.key && a.value < b.value);
}

void order(inout Pair a, inout Pair b, bool up) {
    if (before(b, a) != up) return;
    Pair held = a;
    a = b;
    b = held;
}

void main() {
    uint t = gl_LocalInvocationID.x, base = gl_WorkGroupID.x * COUNT;
    for (uint i = t; i < COUNT; i += gl_WorkGroupSize.x) tile[i] = pairs[base + i];
    for (uint size = 2; size <= COUNT; size <<= 1) {
        for (uint stride = size / 2; stride > 0; stride >>= 1) {
            barrier();
            uint low = 2 * t - (t & (stride - 1));
            order(tile[low], tile[low + stride], ((low & size) == 0) ^^ DESCENDING);
        }
    }
    barrier();
    for (uint i = t; i < COUNT; i += gl_WorkGroupSize.x) pairs[base + i] = tile[i];
}
