"""Numerical methods and physics."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, counts, kernel, normal
from benchmarks.workloads.workload import Texels, scaled, unwritten


@kernel(64, """
#define N 24

void main(const float lower[], const float diagonal[], const float upper[], float x[], uint count) {
    uint system = gl_GlobalInvocationID.x;
    if (system >= count) return;
    float c[N], d[N];
    c[0] = upper[system] / diagonal[system];
    d[0] = x[system] / diagonal[system];
    for (int i = 1; i < N; i++) {
        uint at = uint(i) * count + system;
        float m = 1.0 / (diagonal[at] - lower[at] * c[i - 1]);
        c[i] = upper[at] * m;
        d[i] = (x[at] - lower[at] * d[i - 1]) * m;
    }
    float next = 0.0;
    for (int i = N - 1; i >= 0; i--) {
        next = d[i] - c[i] * next;
        x[uint(i) * count + system] = next;
    }
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def tridiagonal(scale: float, rng: Generator) -> Dispatch:
    """The Thomas algorithm, on a batch of interleaved systems."""
    count = scaled(200_000, scale)
    lower, upper = rng.uniform(-1, 1, (2, 24, count)).astype(np.float32)
    args = {"lower": lower, "diagonal": 3 + np.abs(normal(rng, 24, count)), "upper": upper}
    return args | {"x": normal(rng, 24, count)} | counts(count=count), (count,)


@kernel(128, """
void main(const float coefficients[], const float x[], vec2 result[], uint degree, uint n) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float t = x[i], b1 = 0.0, b2 = 0.0, d1 = 0.0, d2 = 0.0;
    for (uint k = degree; k > 0; k--) {
        float b = coefficients[k] + 2.0 * t * b1 - b2;
        float d = 2.0 * (b1 + t * d1) - d2;
        b2 = b1; b1 = b;
        d2 = d1; d1 = d;
    }
    result[i] = vec2(coefficients[0] + t * b1 - b2, b1 + t * d1 - d2);
}
""", twin=True, tolerance=1e-4)  # fmt: skip
def clenshaw(scale: float, rng: Generator) -> Dispatch:
    """A Chebyshev series and its derivative, of a degree that is known only at run time."""
    n, degree = scaled(500_000, scale), 37
    args = {"coefficients": normal(rng, degree + 1), "x": np.tanh(normal(rng, n))}
    return args | {"result": unwritten((n, 2))} | counts(degree=degree, n=n), (n,)


@kernel(128, """
#define N 256
shared vec2 stage[2][N];

vec2 multiply(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

void main(const vec2 signal[], vec2 spectrum[]) {
    uint t = gl_LocalInvocationID.x, base = gl_WorkGroupID.x * N, from = 0;
    stage[0][t] = signal[base + t];
    stage[0][t + N / 2] = signal[base + t + N / 2];
    barrier();
    for (uint span = 1; span < N; span <<= 1) {
        uint k = t & (span - 1), to = 2 * t - k;
        float angle = -3.14159265 * float(k) / float(span);
        vec2 even = stage[from][t];
        vec2 odd = multiply(stage[from][t + N / 2], vec2(cos(angle), sin(angle)));
        from ^= 1;
        stage[from][to] = even + odd;
        stage[from][to + span] = even - odd;
        barrier();
    }
    spectrum[base + t] = stage[from][t];
    spectrum[base + t + N / 2] = stage[from][t + N / 2];
}
""", twin=True, tolerance=1e-3)  # fmt: skip
def stockham_fft(scale: float, rng: Generator) -> Dispatch:
    """Fourier transforms of 256 points, one in each workgroup."""
    rows = scaled(3200, scale)
    args = {"signal": normal(rng, rows, 256, 2), "spectrum": unwritten((rows, 256, 2))}
    return args, (rows * 128,)


@kernel(64, """
struct Track { vec4 state; mat4 covariance; };

void main(Track tracks[], const vec2 seen[], uint count, uint steps, float dt) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= count) return;
    mat4 motion = mat4(1.0);
    motion[2][0] = dt;
    motion[3][1] = dt;
    Track track = tracks[id];
    for (uint s = 0; s < steps; s++) {
        vec4 x = motion * track.state;
        mat4 p = motion * track.covariance * transpose(motion) + mat4(0.01);
        mat2x4 gain = mat2x4(p[0], p[1]) * inverse(mat2(p) + mat2(0.5));
        track.state = x + gain * (seen[s * count + id] - x.xy);
        track.covariance = p - gain * mat4x2(p);
    }
    tracks[id] = track;
}
""", tolerance=1e-4)  # fmt: skip
def kalman_filter(scale: float, rng: Generator) -> Dispatch:
    """Tracks of position and velocity, each updated by several observations."""
    count, steps = scaled(150_000, scale), 6
    tracks = np.tile(np.eye(5, 4, -1, np.float32), (count, 1, 1))
    tracks[:, 0] = normal(rng, count, 4)
    args = {"tracks": tracks, "seen": normal(rng, steps, count, 2)}
    return args | counts(count=count, steps=steps) | {"dt": np.float32(0.1)}, (count,)


@kernel(64, """
float poly6(float squared) {
    float gap = max(1.0 - squared, 0.0);
    return 1.5666815 * gap * gap * gap;
}

void main(const vec4 particles[], const uint starts[], vec2 fluid[], uint count, int side) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= count) return;
    vec3 here = particles[id].xyz;
    ivec3 home = ivec3(here);
    float density = 0.0;
    for (int dz = -1; dz <= 1; dz++)
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++) {
                ivec3 cell = home + ivec3(dx, dy, dz);
                if (any(lessThan(cell, ivec3(0))) || any(greaterThanEqual(cell, ivec3(side))))
                    continue;
                int key = (cell.z * side + cell.y) * side + cell.x;
                for (uint j = starts[key]; j < starts[key + 1]; j++) {
                    vec4 other = particles[j];
                    vec3 apart = other.xyz - here;
                    density += other.w * poly6(dot(apart, apart));
                }
            }
    fluid[id] = vec2(density, 20.0 * (pow(density / 8.0, 7.0) - 1.0));
}
""", tolerance=1e-4)  # fmt: skip
def sph_density(scale: float, rng: Generator) -> Dispatch:
    """The density and pressure of fluid particles, from those in the neighbouring cells."""
    side = scaled(38, scale, 3)
    count = 3 * side**3
    particles = rng.uniform((0, 0, 0, 0.5), (*[side - 0.01] * 3, 1), (count, 4)).astype(np.float32)
    keys = particles[:, :3].astype(int) @ (1, side, side * side)
    starts = np.searchsorted(np.sort(keys), np.arange(side**3 + 1)).astype(np.uint32)
    args = {"particles": particles[np.argsort(keys)], "starts": starts}
    args |= {"fluid": unwritten((count, 2))}
    return args | counts(count=count) | {"side": np.int32(side)}, (count,)


@kernel((16, 8), """
const uint ACCEPT[5] = {0xffffffffu, 0xffffffffu, 0xffffffffu, 0x2c0b3a10u, 0x0793dd97u};

uint pcg(uint v) {
    uint state = v * 747796405u + 2891336453u;
    uint word = ((state >> ((state >> 28) + 4u)) ^ state) * 277803737u;
    return (word >> 22) ^ word;
}

void main(int spins[], uint side, uint parity, uint seed) {
    uint y = gl_GlobalInvocationID.y, x = 2 * gl_GlobalInvocationID.x + ((y + parity) & 1u);
    if (x >= side || y >= side) return;
    int around = spins[y * side + (x + 1) % side] + spins[y * side + (x + side - 1) % side]
        + spins[(y + 1) % side * side + x] + spins[(y + side - 1) % side * side + x];
    int own = spins[y * side + x];
    if (pcg(y * side + x + pcg(seed)) <= ACCEPT[own * around / 2 + 2]) spins[y * side + x] = -own;
}
""", twin=True)  # fmt: skip
def ising_sweep(scale: float, rng: Generator) -> Dispatch:
    """A Metropolis update of one colour of a checkerboard of spins."""
    side = 2 * scaled(600, scale, 2)
    spins = rng.choice(np.array([-1, 1], np.int32), (side, side))
    return {"spins": spins} | counts(side=side, parity=1, seed=2024), (side // 2, side)


@kernel((8, 8), """
struct Blob { vec4 sphere; vec4 colour; };
struct Scene { vec4 eye; vec4 sun; Blob blobs[6]; };

float thickness(Blob blob, vec3 p) {
    vec3 d = (p - blob.sphere.xyz) / blob.sphere.w;
    return blob.colour.a * exp(-dot(d, d));
}

void main(uniform Scene scene, image2D frame, uint steps) {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy), size = imageSize(frame);
    if (any(greaterThanEqual(pixel, size))) return;
    vec3 ray = normalize(vec3((vec2(pixel) + 0.5) / vec2(size) * 2.0 - 1.0, 1.5));
    float phase = 0.75 * (1.0 + pow(abs(dot(ray, normalize(scene.sun.xyz))) + 0.01, 2.0));
    vec3 light = vec3(0.0);
    float clear = 1.0, stride = 6.0 / float(steps);
    for (uint s = 0; s < steps; s++) {
        vec3 p = scene.eye.xyz + ray * (float(s) + 0.5) * stride, glow = vec3(0.0);
        float sigma = 0.0;
        for (int b = 0; b < 6; b++) {
            float here = thickness(scene.blobs[b], p);
            sigma += here;
            glow += here * scene.blobs[b].colour.rgb;
        }
        light += clear * phase * stride * glow;
        clear *= exp(-sigma * stride);
    }
    imageStore(frame, pixel, vec4(mix(light, vec3(0.4, 0.6, 0.9), clear), 1.0 - clear));
}
""", tolerance=1e-4, images={"frame": Texels("r32g32b32a32_sfloat")})  # fmt: skip
def volume_march(scale: float, rng: Generator) -> Dispatch:
    """Rays through a fog of glowing blobs."""
    side = scaled(400, scale, 2)
    scene = rng.uniform(0.3, 1.2, (14, 4)).astype(np.float32)
    scene[0], scene[2::2, :3] = (0, 0, -3, 0), normal(rng, 6, 3)
    args = {"scene": scene, "frame": np.zeros((side, side, 4), np.float32)}
    return args | counts(steps=12), (side, side)
