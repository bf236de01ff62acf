#version 450
// Generations of Life on a torus of shared booleans.
layout(local_size_x = 12, local_size_y = 10) in;
layout(binding = 0) buffer Boards { uint boards[][10][12]; };
layout(constant_id = 0) const int GENERATIONS = 1;
shared bool alive[10][12];

void main() {
    ivec2 p = ivec2(gl_LocalInvocationID), size = ivec2(gl_WorkGroupSize);
    bool me = boards[gl_WorkGroupID.z][p.y][p.x] != 0;
    for (int g = 0; g < GENERATIONS; g++) {
        alive[p.y][p.x] = me;
        barrier();
        int neighbours = 0;
        for (int k = 0; k < 9; k++) {
            ivec2 q = (p + ivec2(k % 3, k / 3) - 1 + size) % size;
            if (q != p && alive[q.y][q.x]) neighbours++;
        }
        me = neighbours == 3 || me && neighbours == 2;
        barrier();
    }
    boards[gl_WorkGroupID.z][p.y][p.x] = uint(me);
}
