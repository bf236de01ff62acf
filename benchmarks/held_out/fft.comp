#version 450
#define LOG_N 9
#define N (1 << LOG_N)
layout(local_size_x = N / 2) in;
layout(binding = 0) readonly buffer Signals { vec2 signals[]; };
layout(binding = 1) writeonly buffer Spectra { vec2 spectra[]; };
shared vec2 points[N];

const float PI = 3.14159265358979;

vec2 multiply(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

uint reversed(uint i) { return bitfieldReverse(i) >> (32 - LOG_N); }

void main() {
    uint t = gl_LocalInvocationID.x, base = gl_WorkGroupID.x * N;
    points[reversed(t)] = signals[base + t];
    points[reversed(t + N / 2)] = signals[base + t + N / 2];
    barrier();
    for (uint span = 1; span < N; span <<= 1) {
        uint k = t & (span - 1), i = 2 * (t - k) + k;
        float angle = -PI * float(k) / float(span);
        vec2 even = points[i];
        vec2 odd = multiply(vec2(cos(angle), sin(angle)), points[i + span]);
        points[i] = even + odd;
        points[i + span] = even - odd;
        barrier();
    }
    spectra[base + t] = points[t];
    spectra[base + t + N / 2] = points[t + N / 2];
}
