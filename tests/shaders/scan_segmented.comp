#version 450
// Hillis-Steele segmented scan over a monoid of structs, double-buffered in shared memory.
layout(local_size_x = 48) in;
struct Item { int sum; bool head; };
layout(binding = 0) buffer Values { int values[]; };
layout(binding = 1) readonly buffer Heads { bool heads[]; };
shared Item items[2][gl_WorkGroupSize.x];

Item combine(Item left, Item right) {
    return right.head ? right : Item(left.sum + right.sum, left.head);
}

Item scan(Item mine) {
    uint t = gl_LocalInvocationIndex, side = 0;
    items[0][t] = mine;
    for (uint d = 1; d < gl_WorkGroupSize.x; d <<= 1) {
        memoryBarrierShared();
        barrier();
        if (t >= d) mine = combine(items[side][t - d], mine);
        side ^= 1;
        items[side][t] = mine;
    }
    return mine;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    values[i] = scan(Item(values[i], heads[i])).sum;
}
