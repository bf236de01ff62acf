"""Machine learning: matrix products, normalizations, convolutions and attention."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, normal, words
from benchmarks.workloads.workload import scaled, unwritten


@kernel((16, 16), """
#define TILE 64
#define DEPTH 16
#define EACH 4
shared float left[DEPTH][TILE + 1];
shared float right[DEPTH][TILE];

void main(const float a[], const float b[], float c[], uint n, uint depth) {
    uint tx = gl_LocalInvocationID.x, ty = gl_LocalInvocationID.y;
    uint row0 = gl_WorkGroupID.y * TILE, column0 = gl_WorkGroupID.x * TILE;
    float acc[EACH][EACH];
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) acc[i][j] = 0.0;
    for (uint k0 = 0; k0 < depth; k0 += DEPTH) {
        for (uint part = 0; part < EACH; part++) {
            left[tx][ty + 16 * part] = a[(row0 + ty + 16 * part) * depth + k0 + tx];
            right[ty][tx + 16 * part] = b[(k0 + ty) * n + column0 + tx + 16 * part];
        }
        barrier();
        for (int k = 0; k < DEPTH; k++) {
            float fromRight[EACH];
            for (int j = 0; j < EACH; j++) fromRight[j] = right[k][tx * EACH + j];
            for (int i = 0; i < EACH; i++) {
                float fromLeft = left[k][ty * EACH + i];
                for (int j = 0; j < EACH; j++) acc[i][j] += fromLeft * fromRight[j];
            }
        }
        barrier();
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++)
            c[(row0 + ty * EACH + i) * n + column0 + tx * EACH + j] = acc[i][j];
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def blocked_gemm(scale: float, rng: Generator) -> Dispatch:
    """A matrix product through shared tiles, with a 4 x 4 block in each invocation."""
    n, depth = 64 * scaled(22, scale, 2), 64
    args = {"a": normal(rng, n, depth), "b": normal(rng, depth, n), "c": unwritten((n, n))}
    return args | counts(n=n, depth=depth), (n // 4, n // 4)


@kernel((16, 4), """
void main(const float a[], const float b[], float c[], uint n, uint depth) {
    uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y * 8;
    if (column >= n || row >= n) return;
    float acc[8];
    for (int i = 0; i < 8; i++) acc[i] = 0.0;
    for (uint k = 0; k < depth; k++) {
        float weight = b[k * n + column];
        for (int i = 0; i < 8; i++) acc[i] += a[(row + i) * depth + k] * weight;
    }
    for (int i = 0; i < 8; i++) c[(row + i) * n + column] = max(acc[i], 0.0);
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def strip_gemm(scale: float, rng: Generator) -> Dispatch:
    """A dense layer, in which each invocation accumulates eight rows of one column."""
    n, depth = 8 * scaled(150, scale, 2), 40
    args = {"a": normal(rng, n, depth), "b": normal(rng, depth, n), "c": unwritten((n, n))}
    return args | counts(n=n, depth=depth), (n, n // 8)


@kernel(64, """
shared float partial[64];

void main(const uint quants[], const float scales[], const float x[], float y[], uint blocks) {
    uint row = gl_WorkGroupID.x, lane = gl_LocalInvocationID.x;
    float total = 0.0;
    for (uint block = lane; block < blocks; block += 64) {
        uint at = row * blocks + block;
        float sum = 0.0;
        for (uint w = 0; w < 4; w++) {
            uint bits = quants[at * 4 + w];
            for (uint j = 0; j < 8; j++)
                sum += float(int((bits >> (4 * j)) & 15u) - 8) * x[block * 32 + w * 8 + j];
        }
        total += sum * scales[at];
    }
    partial[lane] = total;
    barrier();
    for (uint span = 32; span > 0; span >>= 1) {
        if (lane < span) partial[lane] += partial[lane + span];
        barrier();
    }
    if (lane == 0) y[row] = partial[0];
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def q4_matvec(scale: float, rng: Generator) -> Dispatch:
    """A matrix of 4-bit weights, in blocks of 32 with a scale each, times a vector."""
    rows, blocks = scaled(4096, scale), 128
    args = {"quants": words(rng, rows, blocks, 4), "scales": normal(rng, rows, blocks)}
    args |= {"x": normal(rng, 32 * blocks), "y": unwritten(rows)}
    return args | counts(blocks=blocks), (64 * rows,)


@kernel(128, """
shared float scratch[128];

void main(const float x[], float y[], uint columns) {
    uint lane = gl_LocalInvocationID.x, start = gl_WorkGroupID.x * columns;
    float top = -1e30;
    for (uint i = lane; i < columns; i += 128) top = max(top, x[start + i]);
    scratch[lane] = top;
    barrier();
    for (uint span = 64; span > 0; span /= 2) {
        if (lane < span) scratch[lane] = max(scratch[lane], scratch[lane + span]);
        barrier();
    }
    top = scratch[0];
    barrier();
    float total = 0.0;
    for (uint i = lane; i < columns; i += 128) {
        float e = exp(x[start + i] - top);
        y[start + i] = e;
        total += e;
    }
    scratch[lane] = total;
    barrier();
    for (uint span = 64; span > 0; span /= 2) {
        if (lane < span) scratch[lane] += scratch[lane + span];
        barrier();
    }
    float inverse = 1.0 / scratch[0];
    for (uint i = lane; i < columns; i += 128) y[start + i] *= inverse;
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def softmax(scale: float, rng: Generator) -> Dispatch:
    """A softmax of each row, by a workgroup."""
    rows, columns = scaled(2048, scale), 1000
    args = {"x": normal(rng, rows, columns), "y": unwritten((rows, columns))}
    return args | counts(columns=columns), (128 * rows,)


@kernel(64, """
#extension GL_KHR_shader_subgroup_arithmetic : require
shared vec2 sums[16];

void main(const vec4 x[], const vec4 gain[], const vec4 bias[], vec4 y[], uint quads) {
    uint lane = gl_LocalInvocationID.x, start = gl_WorkGroupID.x * quads;
    vec2 moments = vec2(0);
    for (uint i = lane; i < quads; i += gl_WorkGroupSize.x) {
        vec4 v = x[start + i];
        moments += vec2(v.x + v.y + v.z + v.w, dot(v, v));
    }
    moments = subgroupAdd(moments);
    if (subgroupElect()) sums[gl_SubgroupID] = moments;
    barrier();
    moments = vec2(0);
    for (uint s = 0; s < gl_NumSubgroups; s++) moments += sums[s];
    moments /= float(4 * quads);
    float spread = inversesqrt(moments.y - moments.x * moments.x + 1e-5);
    for (uint i = lane; i < quads; i += gl_WorkGroupSize.x)
        y[start + i] = (x[start + i] - moments.x) * spread * gain[i] + bias[i];
}
""", tolerance=1e-5)  # fmt: skip
def layer_norm(scale: float, rng: Generator) -> Dispatch:
    """A layer normalization, with sums over subgroups."""
    rows, columns = scaled(4096, scale), 768
    args = {"x": normal(rng, rows, columns), "gain": normal(rng, columns)}
    args |= {"bias": normal(rng, columns), "y": unwritten((rows, columns))}
    return args | counts(quads=columns // 4), (64 * rows,)


@kernel((8, 8, 1), """
void main(const float x[], const float weights[], const float bias[], float y[],
          int size, int channels) {
    int column = int(gl_GlobalInvocationID.x), row = int(gl_GlobalInvocationID.y);
    int feature = int(gl_GlobalInvocationID.z);
    if (column >= size || row >= size) return;
    float total = bias[feature];
    for (int c = 0; c < channels; c++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) {
                int sy = row + dy - 1, sx = column + dx - 1;
                if (sy >= 0 && sy < size && sx >= 0 && sx < size)
                    total += x[(c * size + sy) * size + sx]
                        * weights[((feature * channels + c) * 3 + dy) * 3 + dx];
            }
    y[(feature * size + row) * size + column] = total > 0.0 ? total : 0.1 * total;
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def conv3x3(scale: float, rng: Generator) -> Dispatch:
    """A padded 3 x 3 convolution of planar channels."""
    size, channels, features = scaled(170, scale, 2), 8, 8
    args = {"x": normal(rng, channels, size, size), "weights": normal(rng, features, channels, 9)}
    args |= {"bias": normal(rng, features), "y": unwritten((features, size, size))}
    return args | {"size": np.int32(size), "channels": np.int32(channels)}, (size, size, features)


@kernel((8, 8, 1), """
layout(constant_id = 0) const int taps = 3;
layout(constant_id = 1) const int stride = 2;
layout(constant_id = 2) const int activation = 2;

vec4 activate(vec4 v) {
    if (activation == 1) return max(v, vec4(0));
    if (activation == 2) return v * clamp(v / 6.0 + 0.5, 0.0, 1.0);
    return v;
}

void main(const vec4 x[], const mat4 weights[], vec4 y[], int size, int outSize, int packs) {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    if (at.x >= outSize || at.y >= outSize) return;
    vec4 total = vec4(0);
    int w = at.z * packs * taps * taps;
    for (int p = 0; p < packs; p++) {
        int from = (p * size + at.y * stride) * size + at.x * stride;
        for (int dy = 0; dy < taps; dy++) {
            for (int dx = 0; dx < taps; dx++) total += x[from + dx] * weights[w + dx];
            from += size;
            w += taps;
        }
    }
    y[(at.z * outSize + at.y) * outSize + at.x] = activate(total);
}
""", tolerance=1e-5)  # fmt: skip
def packed_conv(scale: float, rng: Generator) -> Dispatch:
    """A strided convolution of channels in packs of four, shaped by specialization constants."""
    out, packs = scaled(226, scale, 2), 4
    size = 2 * out + 1
    args = {"x": normal(rng, packs, size, size, 4), "weights": normal(rng, packs, packs, 9, 16)}
    args["y"] = unwritten((packs, out, out, 4))
    sizes = {"size": np.int32(size), "outSize": np.int32(out), "packs": np.int32(packs)}
    return args | sizes, (out, out, packs)


@kernel(64, """
#define HEAD 16

void main(const float q[], const float k[], const float v[], float o[], uint queries, uint keys) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= queries) return;
    float query[HEAD], acc[HEAD];
    for (int d = 0; d < HEAD; d++) {
        query[d] = q[i * HEAD + d] * 0.25;
        acc[d] = 0.0;
    }
    float top = -1e30, total = 0.0;
    for (uint j = 0; j < keys; j++) {
        float score = 0.0;
        for (int d = 0; d < HEAD; d++) score += query[d] * k[j * HEAD + d];
        float higher = max(top, score);
        float fade = exp(top - higher), weight = exp(score - higher);
        total = total * fade + weight;
        for (int d = 0; d < HEAD; d++) acc[d] = acc[d] * fade + weight * v[j * HEAD + d];
        top = higher;
    }
    for (int d = 0; d < HEAD; d++) o[i * HEAD + d] = acc[d] / total;
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def attention(scale: float, rng: Generator) -> Dispatch:
    """One head of attention with an online softmax, a query in each invocation."""
    queries, keys = scaled(1 << 17, scale), 24
    args = {"q": normal(rng, queries, 16), "k": normal(rng, keys, 16), "v": normal(rng, keys, 16)}
    return args | {"o": unwritten((queries, 16))} | counts(queries=queries, keys=keys), (queries,)


@kernel((16, 8), """
#extension GL_EXT_control_flow_attributes : require

int dot4(uint a, uint b) {
    int total = 0;
    [[unroll]] for (int i = 0; i < 4; i++)
        total += bitfieldExtract(int(a), 8 * i, 8) * bitfieldExtract(int(b), 8 * i, 8);
    return total;
}

void main(const uint a[], const uint b[], uint c[], uint n, uint quads) {
    uvec2 at = gl_GlobalInvocationID.xy;
    if (at.x * 4 >= n || at.y >= n) return;
    ivec4 acc = ivec4(0);
    for (uint k = 0; k < quads; k++) {
        uint row = a[at.y * quads + k];
        [[unroll]] for (uint j = 0; j < 4; j++) acc[j] += dot4(row, b[k * n + at.x * 4 + j]);
    }
    uvec4 bytes = uvec4(clamp((acc + 512) >> 10, -128, 127)) & 255u;
    c[at.y * (n / 4) + at.x] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}
""")  # fmt: skip
def int8_gemm(scale: float, rng: Generator) -> Dispatch:
    """A product of matrices of packed bytes, quantized to bytes again."""
    n, quads = 4 * scaled(256, scale, 2), 16
    args = {"a": words(rng, n, quads), "b": words(rng, quads, n), "c": blank(n, n // 4)}
    return args | counts(n=n, quads=quads), (n // 4, n)


@kernel(256, """
#extension GL_EXT_shader_16bit_storage : require

void main(const float16_t x[], const int positions[], float16_t y[],
          uint pairs, uint heads, uint head) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= pairs) return;
    uint pair = i % (head / 2), row = i / (head / 2), token = row / heads;
    float angle = float(positions[token]) * pow(10000.0, -2.0 * float(pair) / float(head));
    uint at = row * head + pair;
    float first = float(x[at]), second = float(x[at + head / 2]);
    y[at] = float16_t(first * cos(angle) - second * sin(angle));
    y[at + head / 2] = float16_t(first * sin(angle) + second * cos(angle));
}
""", tolerance=2e-3)  # fmt: skip
def rotary_embedding(scale: float, rng: Generator) -> Dispatch:
    """Rotates pairs of halves by their token's position. It divides by run-time sizes."""
    tokens, heads, head = scaled(2048, scale), 6, 80
    x, pairs = normal(rng, tokens, heads, head).astype(np.float16), tokens * heads * head // 2
    args = {"x": x, "positions": rng.integers(0, 64, tokens, np.int32), "y": np.zeros_like(x)}
    return args | counts(pairs=pairs, heads=heads, head=head), (pairs,)


@kernel(128, """
vec2 gelu(vec2 v) {
    return 0.5 * v * (1.0 + tanh(0.7978846 * (v + 0.044715 * v * v * v)));
}

void main(const uvec2 gate[], const uvec2 up[], vec4 y[], uint n) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    uvec2 g = gate[i], u = up[i];
    y[i] = vec4(gelu(unpackHalf2x16(g.x)) * unpackHalf2x16(u.x),
                gelu(unpackHalf2x16(g.y)) * unpackHalf2x16(u.y));
}
""", tolerance=1e-5)  # fmt: skip
def gated_gelu(scale: float, rng: Generator) -> Dispatch:
    """An activation of packed halves."""
    n = scaled(1 << 19, scale)
    gate, up = (normal(rng, n, 4).astype(np.float16).view(np.uint32) for _ in range(2))
    return {"gate": gate, "up": up, "y": unwritten((n, 4))} | counts(n=n), (n,)


@kernel(64, """
#define K 6

void main(const float scores[], uint best[], uint rows, uint columns) {
    uint row = gl_GlobalInvocationID.x;
    if (row >= rows) return;
    float value[K];
    uint index[K];
    for (int i = 0; i < K; i++) {
        value[i] = -1e30;
        index[i] = 0;
    }
    for (uint c = 0; c < columns; c++) {
        float score = scores[c * rows + row];
        if (score <= value[K - 1]) continue;
        int at = K - 1;
        while (at > 0 && value[at - 1] < score) {
            value[at] = value[at - 1];
            index[at] = index[at - 1];
            at--;
        }
        value[at] = score;
        index[at] = c;
    }
    for (int i = 0; i < K; i++) best[row * K + i] = index[i];
}
""", twin=True)  # fmt: skip
def top_k(scale: float, rng: Generator) -> Dispatch:
    """The six best columns of each row, by insertion into private arrays."""
    rows, columns = scaled(1 << 17, scale), 32
    args = {"scores": normal(rng, columns, rows), "best": blank(rows, 6)}
    return args | counts(rows=rows, columns=columns), (rows,)
