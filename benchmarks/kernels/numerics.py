"""Numerics: signal processing, finance, small dense systems and simulation."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, counts, kernel, normal, words
from benchmarks.workloads.workload import scaled, unwritten


@kernel(256, """
void main(const float signal[], const float taps[], float filtered[], uint n, uint count) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float total = 0.0;
    for (uint t = 0; t < count; t++) total += taps[t] * signal[i + t];
    filtered[i] = total;
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def fir_filter(scale: float, rng: Generator) -> Dispatch:
    """A filter whose number of taps is given at run time."""
    n, count = scaled(1 << 19, scale), 63
    args = {"signal": normal(rng, n + count), "taps": normal(rng, count), "filtered": unwritten(n)}
    return args | counts(n=n, count=count), (n,)


@kernel(128, """
const float SERIES[5] = {0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429};

float cumulative(float d) {
    float k = 1.0 / (1.0 + 0.2316419 * abs(d)), sum = 0.0;
    for (int i = 4; i >= 0; i--) sum = (sum + SERIES[i]) * k;
    float tail = 0.39894228 * exp(-0.5 * d * d) * sum;
    return d > 0.0 ? 1.0 - tail : tail;
}

void main(const float spot[], const float strike[], const float years[], vec2 prices[],
          uint n, float rate, float volatility) {
    uint step = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < n; i += step) {
        float s = spot[i], x = strike[i], t = years[i], spread = volatility * sqrt(t);
        float d1 = (log(s / x) + (rate + 0.5 * volatility * volatility) * t) / spread;
        float c1 = cumulative(d1), c2 = cumulative(d1 - spread), now = x * exp(-rate * t);
        prices[i] = vec2(s * c1 - now * c2, now * (1.0 - c2) - s * (1.0 - c1));
    }
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def black_scholes(scale: float, rng: Generator) -> Dispatch:
    """The prices of calls and puts, in a grid-stride loop."""
    n = scaled(1 << 20, scale)
    spot, strike, years = rng.uniform(1, 30, (3, n)).astype(np.float32)
    args = {"spot": spot, "strike": strike, "years": years, "prices": unwritten((n, 2))}
    market = {"rate": np.float32(0.02), "volatility": np.float32(0.3)}
    return args | counts(n=n) | market, (-(-n // 3),)


@kernel(64, """
#define N 5

void main(const float matrices[], const float sides[], float solutions[], uint count) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= count) return;
    float m[N][N], x[N];
    for (int i = 0; i < N; i++) {
        x[i] = sides[id * N + i];
        for (int j = 0; j <= i; j++) m[i][j] = matrices[(id * N + i) * N + j];
    }
    for (int j = 0; j < N; j++) {
        for (int k = 0; k < j; k++) m[j][j] -= m[j][k] * m[j][k];
        m[j][j] = inversesqrt(m[j][j]);
        for (int i = j + 1; i < N; i++) {
            for (int k = 0; k < j; k++) m[i][j] -= m[i][k] * m[j][k];
            m[i][j] *= m[j][j];
        }
    }
    for (int i = 0; i < N; i++) {
        for (int k = 0; k < i; k++) x[i] -= m[i][k] * x[k];
        x[i] *= m[i][i];
    }
    for (int i = N - 1; i >= 0; i--) {
        for (int k = i + 1; k < N; k++) x[i] -= m[k][i] * x[k];
        x[i] *= m[i][i];
    }
    for (int i = 0; i < N; i++) solutions[id * N + i] = x[i];
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def cholesky(scale: float, rng: Generator) -> Dispatch:
    """Solves a 5 x 5 system in each invocation, with triangular loops over private arrays."""
    count = scaled(1 << 18, scale)
    roots = normal(rng, count, 5, 5)
    matrices = np.einsum("nij,nkj->nik", roots, roots) + 2 * np.eye(5, dtype=np.float32)
    args = {"matrices": matrices, "sides": normal(rng, count, 5)}
    return args | {"solutions": unwritten((count, 5))} | counts(count=count), (count,)


@kernel((32, 4), """
const int EAST[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
const int NORTH[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
const int OPPOSITE[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
const float WEIGHT[9] = {0.444444, 0.111111, 0.111111, 0.111111, 0.111111,
                         0.027778, 0.027778, 0.027778, 0.027778};

void main(const float before[], const uint solid[], float after[], int size, float omega) {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x >= size || y >= size) return;
    int cell = y * size + x, plane = size * size;
    float f[9], density = 0.0, ux = 0.0, uy = 0.0;
    for (int d = 0; d < 9; d++) {
        int fromX = (x - EAST[d] + size) % size, fromY = (y - NORTH[d] + size) % size;
        f[d] = before[d * plane + fromY * size + fromX];
        density += f[d];
        ux += f[d] * float(EAST[d]);
        uy += f[d] * float(NORTH[d]);
    }
    if (solid[cell] != 0) {
        for (int d = 0; d < 9; d++) after[d * plane + cell] = f[OPPOSITE[d]];
        return;
    }
    ux /= density;
    uy /= density;
    for (int d = 0; d < 9; d++) {
        float along = 3.0 * (ux * float(EAST[d]) + uy * float(NORTH[d]));
        float settled = 1.0 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy);
        after[d * plane + cell] = f[d] + omega * (WEIGHT[d] * density * settled - f[d]);
    }
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def lattice_boltzmann(scale: float, rng: Generator) -> Dispatch:
    """One step of a fluid on a periodic lattice with nine directions, from constant tables."""
    size = scaled(700, scale, 2)
    before = 0.1 + rng.random((9, size, size), np.float32)
    args = {"before": before, "solid": (rng.random((size, size)) < 0.03).astype(np.uint32)}
    args["after"] = unwritten(before.shape)
    return args | {"size": np.int32(size), "omega": np.float32(1.2)}, (size, size)


@kernel(64, """
struct Vertex { vec4 position; vec4 normal; vec4 weights; uvec4 joints; };
struct Skinned { vec4 position; vec4 normal; };
struct Camera { mat4 view; mat4 projection; };

void main(const Vertex vertices[], const mat4 bones[], uniform Camera camera, Skinned skinned[],
          uint n) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    Vertex v = vertices[i];
    mat4 skin = mat4(0);
    for (int j = 0; j < 4; j++) skin += v.weights[j] * bones[v.joints[j]];
    vec4 seen = camera.view * (skin * vec4(v.position.xyz, 1));
    skinned[i].position = camera.projection * seen;
    skinned[i].normal = vec4(normalize(mat3(camera.view) * (mat3(skin) * v.normal.xyz)), 0);
}
""", tolerance=1e-4)  # fmt: skip
def skinning(scale: float, rng: Generator) -> Dispatch:
    """Blends four matrices for each vertex, with structs and a uniform buffer."""
    n = scaled(1 << 18, scale)
    vertices = normal(rng, n, 4, 4)
    vertices[:, 3] = words(rng, n, 4, below=40).view(np.float32)
    args = {"vertices": vertices.view(np.uint32), "bones": normal(rng, 40, 16)}
    args |= {"camera": normal(rng, 32), "skinned": unwritten((n, 8))}
    return args | counts(n=n), (n,)


@kernel(64, """
struct Body { vec3 position; vec3 velocity; };

vec3 pull(vec3 at, vec4 well) {
    vec3 towards = well.xyz - at;
    float inverse = inversesqrt(dot(towards, towards) + 0.5);
    return towards * (well.w * inverse * inverse * inverse);
}

void slope(Body body, vec4 wells[3], out Body change) {
    change.position = body.velocity;
    change.velocity = cross(body.velocity, vec3(0, 0, 0.3));
    for (int i = 0; i < wells.length(); i++) change.velocity += pull(body.position, wells[i]);
}

Body moved(Body body, Body change, float dt) {
    return Body(body.position + dt * change.position, body.velocity + dt * change.velocity);
}

void main(const vec4 masses[], vec4 state[], uint n, uint steps, float dt) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    vec4 wells[3] = {masses[0], masses[1], masses[2]};
    Body body = Body(state[2 * i].xyz, state[2 * i + 1].xyz), k1, k2, k3, k4;
    for (uint s = 0; s < steps; s++) {
        slope(body, wells, k1);
        slope(moved(body, k1, dt / 2), wells, k2);
        slope(moved(body, k2, dt / 2), wells, k3);
        slope(moved(body, k3, dt), wells, k4);
        body = moved(moved(moved(moved(body, k1, dt / 6), k2, dt / 3), k3, dt / 3), k4, dt / 6);
    }
    state[2 * i].xyz = body.position;
    state[2 * i + 1].xyz = body.velocity;
}
""", tolerance=1e-5)  # fmt: skip
def runge_kutta(scale: float, rng: Generator) -> Dispatch:
    """Moves particles among three wells. Its functions pass structs and arrays."""
    n = scaled(1 << 17, scale)
    args = {"masses": normal(rng, 3, 4), "state": normal(rng, n, 8)}
    return args | counts(n=n, steps=6) | {"dt": np.float32(0.05)}, (n,)
