#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Bodies { float bodies[]; };
layout(binding = 1) writeonly buffer Pulls { float pulls[]; };
layout(push_constant) uniform Constants { uint n; float softening; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) {
        float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
        float ax = 0.0, ay = 0.0, az = 0.0;
        for (uint j = 0; j < n; j++) {
            float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
            float inverse = inversesqrt(dx * dx + dy * dy + dz * dz + softening);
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
