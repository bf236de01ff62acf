#version 450
#define THREADS 256
#define BLOCK (2 * THREADS)
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer Values { uint values[]; };
layout(binding = 1) writeonly buffer Prefixes { uint prefixes[]; };
layout(binding = 2) writeonly buffer Totals { uint totals[]; };
layout(push_constant) uniform Constants { uint n; };
shared uint tree[BLOCK];

void main() {
    uint t = gl_LocalInvocationID.x, i = gl_WorkGroupID.x * BLOCK + 2 * t;
    tree[2 * t] = i < n ? values[i] : 0;
    tree[2 * t + 1] = i + 1 < n ? values[i + 1] : 0;

    uint offset = 1;
    for (uint d = BLOCK / 2; d > 0; d >>= 1) {
        barrier();
        if (t < d)
            tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
        offset <<= 1;
    }
    if (t == 0) {
        totals[gl_WorkGroupID.x] = tree[BLOCK - 1];
        tree[BLOCK - 1] = 0;
    }
    for (uint d = 1; d < BLOCK; d <<= 1) {
        offset >>= 1;
        barrier();
        if (t < d) {
            uint left = offset * (2 * t + 1) - 1, right = offset * (2 * t + 2) - 1;
            uint carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    barrier();

    if (i < n)
        prefixes[i] = tree[2 * t];
    if (i + 1 < n)
        prefixes[i + 1] = tree[2 * t + 1];
}
