"""Images and rendering, in buffers and through storage images and samplers."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, normal, words
from benchmarks.workloads.workload import Texels, scaled, unwritten

_BYTES, _FLOATS = Texels("r8g8b8a8_unorm"), Texels("r32g32b32a32_sfloat")
_FILTERED = Texels("r8g8b8a8_unorm", "linear")


@kernel((16, 8), """
void main(const uint grey[], uint filtered[], int width, int height) {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x >= width || y >= height) return;
    uint window[9];
    int n = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            window[n++] = grey[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    for (int i = 0; i < 5; i++)
        for (int j = i + 1; j < 9; j++) {
            uint low = min(window[i], window[j]);
            window[j] = max(window[i], window[j]);
            window[i] = low;
        }
    filtered[y * width + x] = window[4];
}
""", twin=True)  # fmt: skip
def median_filter(scale: float, rng: Generator) -> Dispatch:
    """The median of each 3 x 3 window, by a partial sort."""
    size = scaled(720, scale, 2)
    args = {"grey": words(rng, size, size, below=256), "filtered": blank(size, size)}
    return args | {"width": np.int32(size), "height": np.int32(size)}, (size, size)


@kernel((8, 8), """
uint difference(uint a, uint b) {
    uint total = 0;
    for (uint shift = 0; shift < 32; shift += 8)
        total += uint(abs(int((a >> shift) & 255u) - int((b >> shift) & 255u)));
    return total;
}

void main(const uint left[], const uint right[], uint disparity[],
          uint size, uint pitch, uint radius, uint range) {
    uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y;
    if (x >= size || y >= size) return;
    uint least = 0xFFFFFFFFu, best = 0;
    for (uint d = 0; d < range; d++) {
        uint cost = 0;
        for (uint row = y; row <= y + 2 * radius; row++)
            for (uint column = x; column <= x + 2 * radius; column++)
                cost += difference(left[row * pitch + column], right[row * pitch + column + d]);
        if (cost < least) {
            least = cost;
            best = d;
        }
    }
    disparity[y * size + x] = best;
}
""", twin=True)  # fmt: skip
def stereo_match(scale: float, rng: Generator) -> Dispatch:
    """Block matching of packed pixels, with run-time windows."""
    size = scaled(360, scale, 2)
    pitch = size + 8
    args = {"left": words(rng, pitch, pitch), "right": words(rng, pitch, pitch)}
    args["disparity"] = blank(size, size)
    return args | counts(size=size, pitch=pitch, radius=1, range=6), (size, size)


@kernel((16, 16), """
shared float luma[18][18];

void main(const image2D source, image2D edges) {
    ivec2 size = imageSize(source), corner = ivec2(gl_WorkGroupID.xy) * 16 - 1;
    for (uint i = gl_LocalInvocationIndex; i < 18 * 18; i += 256) {
        ivec2 within = ivec2(i % 18, i / 18);
        vec3 colour = imageLoad(source, clamp(corner + within, ivec2(0), size - 1)).rgb;
        luma[within.y][within.x] = dot(colour, vec3(0.299, 0.587, 0.114));
    }
    barrier();
    const mat3 SOBEL = mat3(-1, -2, -1, 0, 0, 0, 1, 2, 1);
    uvec2 at = gl_LocalInvocationID.xy;
    vec2 slope = vec2(0);
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            slope += luma[at.y + i][at.x + j] * vec2(SOBEL[j][i], SOBEL[i][j]);
    if (all(lessThan(gl_GlobalInvocationID.xy, size)))
        imageStore(edges, ivec2(gl_GlobalInvocationID.xy), vec4(slope, length(slope), 1));
}
""", tolerance=1e-5, images={"source": _BYTES, "edges": _FLOATS})  # fmt: skip
def sobel(scale: float, rng: Generator) -> Dispatch:
    """Gradients from a tile in shared memory."""
    size = scaled(900, scale, 2)
    source = rng.integers(0, 256, (size, size, 4), np.uint8)
    return {"source": source, "edges": unwritten(source.shape)}, (size, size)


@kernel((8, 8), """
const vec2 DISC[8] = {vec2(1, 0), vec2(0.7, 0.7), vec2(0, 1), vec2(-0.7, 0.7),
                      vec2(-1, 0), vec2(-0.7, -0.7), vec2(0, -1), vec2(0.7, -0.7)};

vec3 filmic(vec3 x) {
    return clamp(x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14), 0.0, 1.0);
}

vec3 encode(vec3 x) {
    return mix(1.055 * pow(x, vec3(1 / 2.4)) - 0.055, 12.92 * x, lessThan(x, vec3(0.0031308)));
}

void main(sampler2D scene, image2D screen, float radius, float exposure) {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(screen);
    if (at.x >= size.x || at.y >= size.y) return;
    vec2 texel = 1.0 / vec2(size), uv = (vec2(at) + 0.5) * texel;
    vec3 colour = textureLod(scene, uv, 0).rgb, glow = vec3(0);
    for (int i = 0; i < 8; i++)
        glow += max(textureLod(scene, uv + DISC[i] * radius * texel, 0).rgb - 0.5, 0.0);
    float vignette = 1.0 - smoothstep(0.4, 0.9, distance(uv, vec2(0.5)));
    imageStore(screen, at, vec4(encode(filmic((colour + glow / 8) * exposure * vignette)), 1));
}
""", tolerance=2 / 255, images={"scene": _FILTERED, "screen": _BYTES})  # fmt: skip
def bloom(scale: float, rng: Generator) -> Dispatch:
    """A sampled glow, tone mapping and gamma."""
    size = scaled(800, scale, 2)
    scene = rng.integers(0, 256, (size, size, 4), np.uint8)
    args = {"scene": scene, "screen": np.zeros_like(scene)}
    return args | {"radius": np.float32(2.5), "exposure": np.float32(1.3)}, (size, size)


@kernel(64, """
void transform(inout float v[8]) {
    float sums[4], differences[4];
    for (int i = 0; i < 4; i++) {
        sums[i] = v[i] + v[7 - i];
        differences[i] = v[i] - v[7 - i];
    }
    for (int k = 0; k < 8; k++) {
        float total = 0.0;
        for (int i = 0; i < 4; i++)
            total += (k % 2 == 0 ? sums[i] : differences[i]) * cos(0.19634954 * (2 * i + 1) * k);
        v[k] = total * (k == 0 ? 0.35355339 : 0.5);
    }
}

void main(const float pixels[], float spectra[], uint blocks) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= blocks) return;
    float block[8][8];
    for (int y = 0; y < 8; y++) {
        for (int x = 0; x < 8; x++) block[y][x] = pixels[id * 64 + y * 8 + x];
        transform(block[y]);
    }
    for (int x = 0; x < 8; x++) {
        float column[8];
        for (int y = 0; y < 8; y++) column[y] = block[y][x];
        transform(column);
        for (int y = 0; y < 8; y++) spectra[id * 64 + y * 8 + x] = column[y];
    }
}
""", tolerance=1e-4)  # fmt: skip
def block_dct(scale: float, rng: Generator) -> Dispatch:
    """The cosine transform of an 8 x 8 block in each invocation, with 64 values alive."""
    blocks = scaled(1 << 16, scale)
    args = {"pixels": normal(rng, blocks, 64), "spectra": unwritten((blocks, 64))}
    return args | counts(blocks=blocks), (blocks,)
