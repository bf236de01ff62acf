#version 450
// Work-efficient exclusive scan of one block, with padding against bank conflicts.
#define N 128
#define PAD(i) ((i) + ((i) >> 4))
layout(local_size_x = N / 2) in;
layout(binding = 0) readonly buffer In { uint values[]; };
layout(binding = 1) writeonly buffer Out { uint scanned[]; };
layout(binding = 2) writeonly buffer Sums { uint blockSums[]; };
shared uint temp[PAD(N)];

void main() {
    uint t = gl_LocalInvocationID.x, base = gl_WorkGroupID.x * N;
    temp[PAD(t)] = values[base + t];
    temp[PAD(t + N / 2)] = values[base + t + N / 2];
    uint offset = 1;
    for (uint d = N >> 1; d > 0; d >>= 1, offset *= 2) {
        barrier();
        if (t < d) {
            uint a = offset * (2 * t + 1) - 1, b = a + offset;
            temp[PAD(b)] += temp[PAD(a)];
        }
    }
    if (t == 0) {
        blockSums[gl_WorkGroupID.x] = temp[PAD(N - 1)];
        temp[PAD(N - 1)] = 0;
    }
    for (uint d = 1; d < N; d *= 2) {
        offset >>= 1;
        barrier();
        if (t >= d) continue;
        uint a = offset * (2 * t + 1) - 1, b = a + offset;
        uint left = temp[PAD(a)];
        temp[PAD(a)] = temp[PAD(b)];
        temp[PAD(b)] += left;
    }
    barrier();
    scanned[base + t] = temp[PAD(t)];
    scanned[base + t + N / 2] = temp[PAD(t + N / 2)];
}
