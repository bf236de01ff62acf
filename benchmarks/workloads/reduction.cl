#define GROUP 128

__attribute__((reqd_work_group_size(GROUP, 1, 1)))
kernel void reduction(global const float *values, global float *sums, uint n) {
    local float partial[GROUP];
    uint i = get_global_id(0), local_id = get_local_id(0);
    float value = 0.0f;
    if (i < n)
        value = values[i];
    partial[local_id] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = GROUP / 2; stride > 0; stride >>= 1) {
        if (local_id < stride)
            partial[local_id] += partial[local_id + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (local_id == 0)
        sums[get_group_id(0)] = partial[0];
}
