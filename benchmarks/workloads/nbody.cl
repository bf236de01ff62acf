__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void nbody(global const float *bodies, global float *pulls, uint n, float softening) {
    uint i = get_global_id(0);
    if (i < n) {
        float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
        float ax = 0.0f, ay = 0.0f, az = 0.0f;
        for (uint j = 0; j < n; j++) {
            float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
            float strength = bodies[4 * j + 3] * inverse * inverse * inverse;
            ax += dx * strength;
            ay += dy * strength;
            az += dz * strength;
        }
        pulls[3 * i] = ax;
        pulls[3 * i + 1] = ay;
        pulls[3 * i + 2] = az;
    }
}
