#version 450
// Inserts keys by linear probing. Which slot a key wins depends on the order.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) coherent buffer Table { uint slots[]; };
layout(binding = 2) buffer Stats { uint inserted, repeated, largest; };

bool insert(uint key) {
    uint mask = slots.length() - 1, slot = key * 2654435761u >> 16;
    while (true) {
        uint found = atomicCompSwap(slots[slot & mask], 0, key);
        if (found == 0) return true;
        if (found == key) return false;
        slot++;
    }
}

void main() {
    uint key = keys[gl_GlobalInvocationID.x];
    if (insert(key)) atomicAdd(inserted, 1);
    else atomicAdd(repeated, 1);
    atomicMax(largest, key);
}
