__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void histogram(global const uint *values, global uint *bins, uint n) {
    uint i = get_global_id(0);
    if (i < n)
        atomic_add(&bins[values[i] >> 24], 1u);
}
