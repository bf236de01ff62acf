#version 450
// A radix-2 FFT of each row, in shared memory.
layout(local_size_x = 32) in;
const int LOG_N = 6, N = 1 << LOG_N;
const float PI = 3.14159265358979;
layout(binding = 0) buffer Signal { vec2 rows[][N]; };
shared vec2 line[N];

vec2 multiply(vec2 a, vec2 b) { return mat2(a, -a.y, a.x) * b; }

void butterfly(inout vec2 a, inout vec2 b, float angle) {
    vec2 turned = multiply(b, vec2(cos(angle), sin(angle)));
    b = a - turned;
    a += turned;
}

void main() {
    uint t = gl_LocalInvocationID.x;
    for (uint i = t; i < N; i += 32) line[bitfieldReverse(i) >> (32 - LOG_N)] = rows[gl_WorkGroupID.x][i];
    for (uint span = 1; span < N; span *= 2) {
        barrier();
        uint k = t % span, i = t / span * 2 * span + k;
        butterfly(line[i], line[i + span], -PI * k / span);
    }
    barrier();
    for (uint i = t; i < N; i += 32) rows[gl_WorkGroupID.x][i] = line[i] * inversesqrt(float(N));
}
