"""Models of machine learning, and image processing."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, normal, words
from benchmarks.workloads.workload import Texels, scaled, unwritten


@kernel(128, """
#define DIMENSIONS 8

void main(const int points[], const int centres[], uint labels[], int sums[], uint n, uint k) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    int point[DIMENSIONS];
    for (uint d = 0; d < DIMENSIONS; d++) point[d] = points[id * DIMENSIONS + d];
    int least = 0x7fffffff;
    uint nearest = 0;
    for (uint c = 0; c < k; c++) {
        int squared = 0;
        for (uint d = 0; d < DIMENSIONS; d++) {
            int gap = point[d] - centres[c * DIMENSIONS + d];
            squared += gap * gap;
        }
        if (squared < least) { least = squared; nearest = c; }
    }
    labels[id] = nearest;
    for (uint d = 0; d < DIMENSIONS; d++) atomicAdd(sums[nearest * (DIMENSIONS + 1) + d], point[d]);
    atomicAdd(sums[nearest * (DIMENSIONS + 1) + DIMENSIONS], 1);
}
""", twin=True)  # fmt: skip
def kmeans_step(scale: float, rng: Generator) -> Dispatch:
    """Assigns quantized points to their nearest centres, and sums each cluster."""
    n, k = scaled(250_000, scale), 20
    points, centres = (rng.integers(-500, 500, (rows, 8), np.int32) for rows in (n, k))
    args = {"points": points, "centres": centres, "labels": blank(n)}
    return args | {"sums": np.zeros((k, 9), np.int32)} | counts(n=n, k=k), (n,)


@kernel(64, """
struct Node { int feature; float threshold; uint left; uint right; };

void main(const Node nodes[], const uint roots[], const float features[], float scores[],
          uint n, uint width, uint trees) {
    uint row = gl_GlobalInvocationID.x;
    if (row >= n) return;
    float margin = 0.0;
    for (uint tree = 0; tree < trees; tree++) {
        Node node = nodes[roots[tree]];
        while (node.feature >= 0) {
            float value = features[row * width + uint(node.feature)];
            node = nodes[value < node.threshold ? node.left : node.right];
        }
        margin += node.threshold;
    }
    scores[row] = 1.0 / (1.0 + exp(-margin));
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def boosted_trees(scale: float, rng: Generator) -> Dispatch:
    """Scores rows with an ensemble of decision trees of uneven depth."""
    n, width, trees, size = scaled(200_000, scale), 12, 10, 127
    place, roots = np.arange(size), size * np.arange(trees, dtype=np.uint32)
    is_leaf = (place >= size // 2) | ((place > 2) & (rng.random((trees, size)) < 0.2))
    nodes = np.zeros((trees, size, 4), np.int32)
    nodes[..., 0] = np.where(is_leaf, -1, rng.integers(0, width, (trees, size)))
    nodes[..., 1] = (normal(rng, trees, size) / 2).view(np.int32)
    nodes[..., 2] = roots[:, None] + 2 * place + 1
    nodes[..., 3] = nodes[..., 2] + 1
    args = {"nodes": nodes, "roots": roots, "features": normal(rng, n, width)}
    return args | {"scores": unwritten(n)} | counts(n=n, width=width, trees=trees), (n,)


@kernel(64, """
#define WIDTH 24
#define LAYERS 3

void main(const float weights[], const float biases[], const vec2 uv[], vec4 colour[], uint n) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    float now[WIDTH], next[WIDTH];
    for (int octave = 0; octave < WIDTH / 4; octave++) {
        vec2 angle = uv[id] * 0.5 * float(octave + 1);
        now[4 * octave] = sin(angle.x);
        now[4 * octave + 1] = cos(angle.x);
        now[4 * octave + 2] = sin(angle.y);
        now[4 * octave + 3] = cos(angle.y);
    }
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int o = 0; o < WIDTH; o++) {
            float sum = biases[layer * WIDTH + o];
            for (int i = 0; i < WIDTH; i++)
                sum += weights[(layer * WIDTH + o) * WIDTH + i] * now[i];
            next[o] = max(sum, 0.01 * sum);
        }
        now = next;
    }
    colour[id] = vec4(now[0], now[1], now[2], now[3]);
}
""", tolerance=1e-3)  # fmt: skip
def neural_texture(scale: float, rng: Generator) -> Dispatch:
    """A small perceptron that each invocation runs whole, on a positional encoding."""
    n = scaled(131_072, scale)
    args = {"weights": normal(rng, 3, 24, 24) / 4, "biases": normal(rng, 3, 24)}
    args |= {"uv": rng.random((n, 2), np.float32), "colour": unwritten((n, 4))}
    return args | counts(n=n), (n,)


@kernel((16, 4), """
void main(const vec4 table[], const uint indices[], const float weights[], const uint offsets[],
          vec4 pooled[], uint bags, uint columns) {
    uint column = gl_GlobalInvocationID.x, bag = gl_GlobalInvocationID.y;
    if (column >= columns || bag >= bags) return;
    uint first = offsets[bag], last = offsets[bag + 1];
    vec4 sum = vec4(0.0);
    for (uint i = first; i < last; i++) sum += weights[i] * table[indices[i] * columns + column];
    pooled[bag * columns + column] = sum / float(max(last - first, 1u));
}
""", twin=True, tolerance=1e-5)  # fmt: skip
def embedding_bag(scale: float, rng: Generator) -> Dispatch:
    """The weighted mean of a varying number of rows of a table."""
    bags, columns, rows = scaled(30_000, scale), 16, 1000
    offsets = np.cumsum([0, *rng.integers(1, 24, bags)]).astype(np.uint32)
    total = int(offsets[-1])
    args = {"table": normal(rng, rows, columns, 4), "indices": words(rng, total, below=rows)}
    args |= {"weights": normal(rng, total), "offsets": offsets}
    args |= {"pooled": unwritten((bags, columns, 4))}
    return args | counts(bags=bags, columns=columns), (columns, bags)


@kernel((8, 8), """
void transform(inout float v[6]) {
    float a = v[4] - 4.0 * v[2], b = v[3] - 4.0 * v[1];
    float c = v[4] - v[2], d = 2.0 * (v[3] - v[1]);
    v = float[6](4.0 * v[0] - 5.0 * v[2] + v[4], a + b, a - b, c + d, c - d,
                 4.0 * v[1] - 5.0 * v[3] + v[5]);
}

void main(const float image[], float tiles[], int side, int across) {
    ivec3 id = ivec3(gl_GlobalInvocationID);
    if (id.x >= across || id.y >= across) return;
    float tile[6][6];
    for (int r = 0; r < 6; r++) {
        for (int c = 0; c < 6; c++) {
            int y = 4 * id.y + r - 1, x = 4 * id.x + c - 1;
            tile[r][c] = x >= 0 && y >= 0 && x < side && y < side ? image[y * side + x] : 0.0;
        }
        transform(tile[r]);
    }
    for (int c = 0; c < 6; c++) {
        float column[6];
        for (int r = 0; r < 6; r++) column[r] = tile[r][c];
        transform(column);
        for (int r = 0; r < 6; r++)
            tiles[((r * 6 + c) * across + id.y) * across + id.x] = column[r];
    }
}
""", tolerance=1e-5)  # fmt: skip
def winograd_input(scale: float, rng: Generator) -> Dispatch:
    """The input transform of Winograd's F(4 x 4, 3 x 3) convolution, with zero padding."""
    across = scaled(420, scale, 2)
    args = {"image": normal(rng, 4 * across, 4 * across), "tiles": unwritten((36, across, across))}
    return args | {"side": np.int32(4 * across), "across": np.int32(across)}, (across, across)


@kernel((8, 8), """
float luma(vec3 colour) { return dot(colour, vec3(0.299, 0.587, 0.114)); }

void main(const image2D noisy, image2D clean, int radius, float spatial, float tonal) {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy), last = imageSize(noisy) - 1;
    if (pixel.x > last.x || pixel.y > last.y) return;
    vec4 centre = imageLoad(noisy, pixel);
    vec3 sum = vec3(0.0);
    float total = 0.0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            vec3 other = imageLoad(noisy, clamp(pixel + ivec2(dx, dy), ivec2(0), last)).rgb;
            float gap = luma(other) - luma(centre.rgb);
            float weight = exp(-float(dx * dx + dy * dy) * spatial - gap * gap * tonal);
            sum += weight * other;
            total += weight;
        }
    imageStore(clean, pixel, vec4(sum / total, centre.a));
}
""", tolerance=1e-4, images={
    "noisy": Texels("r32g32b32a32_sfloat"), "clean": Texels("r32g32b32a32_sfloat")
})  # fmt: skip
def bilateral(scale: float, rng: Generator) -> Dispatch:
    """A filter that smooths an image and keeps its edges."""
    side = scaled(500, scale, 2)
    noisy = rng.random((side, side, 4), np.float32)
    args = {"noisy": noisy, "clean": np.zeros_like(noisy), "radius": np.int32(2)}
    return args | {"spatial": np.float32(0.2), "tonal": np.float32(8)}, (side, side)


@kernel((16, 8), """
uint channel(int fixedPoint) { return uint(clamp((fixedPoint + 128) >> 8, 0, 255)); }

uint toRgba(uint luma, int u, int v) {
    int c = 298 * (int(luma & 255u) - 16);
    return channel(c + 409 * v) | channel(c - 100 * u - 208 * v) << 8
        | channel(c + 516 * u) << 16 | 0xff000000u;
}

void main(const uint lumas[], const uint chromas[], uint rgba[], uint width, uint height) {
    uint x = gl_GlobalInvocationID.x, y = 2 * gl_GlobalInvocationID.y, pitch = width / 4;
    if (x >= pitch || y >= height) return;
    uint pairs = chromas[y / 2 * pitch + x];
    for (uint row = y; row < y + 2; row++) {
        uint four = lumas[row * pitch + x];
        for (uint i = 0; i < 4; i++) {
            uint pair = pairs >> (i / 2 * 16);
            int u = int(pair & 255u) - 128, v = int(pair >> 8 & 255u) - 128;
            rgba[row * width + 4 * x + i] = toRgba(four >> (8 * i), u, v);
        }
    }
}
""", twin=True)  # fmt: skip
def nv12_to_rgba(scale: float, rng: Generator) -> Dispatch:
    """Converts a video frame, four by two pixels in each invocation."""
    side = 4 * scaled(480, scale, 2)
    args = {"lumas": words(rng, side, side // 4), "chromas": words(rng, side // 2, side // 4)}
    args |= {"rgba": blank(side, side)}
    return args | counts(width=side, height=side), (side // 4, side // 2)


@kernel((16, 16), """
void main(const ivec2 before[], ivec2 after[], int side, int jump) {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x >= side || y >= side) return;
    ivec2 best = ivec2(-1, -1);
    int least = 0x7fffffff;
    for (int j = -1; j <= 1; j++)
        for (int i = -1; i <= 1; i++) {
            int u = x + i * jump, v = y + j * jump;
            if (u < 0 || v < 0 || u >= side || v >= side) continue;
            ivec2 seed = before[v * side + u];
            if (seed.x < 0) continue;
            int squared = (seed.x - x) * (seed.x - x) + (seed.y - y) * (seed.y - y);
            if (squared < least) { least = squared; best = seed; }
        }
    after[y * side + x] = best;
}
""", twin=True)  # fmt: skip
def jump_flood(scale: float, rng: Generator) -> Dispatch:
    """One pass of jump flooding, which finds each pixel's nearest seed."""
    side = scaled(800, scale, 2)
    before = rng.integers(0, side, (side, side, 2), np.int32)
    before[rng.random((side, side)) < 0.6] = -1
    args = {"before": before, "after": np.zeros_like(before)}
    return args | {"side": np.int32(side), "jump": np.int32(4)}, (side, side)
