__attribute__((reqd_work_group_size(128, 1, 1)))
kernel void saxpy(global const float *x, global float *y, float a, uint n) {
    uint i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i] + y[i];
}
