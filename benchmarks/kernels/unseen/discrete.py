"""Graphs and sorting."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, words
from benchmarks.workloads.workload import Arguments, scaled, unwritten


def _random_graph(rng: Generator, vertices: int, most_edges: int) -> Arguments:
    starts = np.cumsum([0, *rng.integers(1, most_edges + 1, vertices)]).astype(np.uint32)
    return {"starts": starts, "targets": words(rng, int(starts[-1]), below=vertices)}


@kernel(64, """
#define SLOTS 12

void main(const uint starts[], const uint targets[], const uint labels[], uint next[], uint n) {
    uint vertex = gl_GlobalInvocationID.x;
    if (vertex >= n) return;
    uint seen[SLOTS], votes[SLOTS], used = 0;
    for (uint edge = starts[vertex]; edge < starts[vertex + 1]; edge++) {
        uint label = labels[targets[edge]], slot = 0;
        while (slot < used && seen[slot] != label) slot++;
        if (slot < used) {
            votes[slot]++;
        } else if (used < SLOTS) {
            seen[used] = label;
            votes[used++] = 1;
        }
    }
    uint winner = labels[vertex], most = 0;
    for (uint slot = 0; slot < used; slot++)
        if (votes[slot] > most || (votes[slot] == most && seen[slot] < winner)) {
            most = votes[slot];
            winner = seen[slot];
        }
    next[vertex] = winner;
}
""", twin=True)  # fmt: skip
def label_propagation(scale: float, rng: Generator) -> Dispatch:
    """Gives each vertex the commonest label among its neighbours."""
    n = scaled(160_000, scale)
    args = _random_graph(rng, n, 16) | {"labels": words(rng, n, below=10), "next": blank(n)}
    return args | counts(n=n), (n,)


@kernel(128, """
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_vote : require

bool inFrontier(uint word, uint vertex) { return (word & 1u << vertex % 32) != 0; }

void main(const uint starts[], const uint targets[], const uint frontier[], int parents[],
          uint reached[], uint totals[], uint n) {
    uint vertex = gl_GlobalInvocationID.x, degree = 0;
    bool found = false;
    if (vertex < n && parents[vertex] < 0) {
        uint first = starts[vertex], last = starts[vertex + 1];
        for (uint edge = first; edge < last; edge++) {
            uint other = targets[edge];
            if (inFrontier(frontier[other / 32], other)) {
                parents[vertex] = int(other);
                atomicOr(reached[vertex / 32], 1u << vertex % 32);
                found = true;
                degree = last - first;
                break;
            }
        }
    }
    if (subgroupAny(found)) {
        uvec2 sums = subgroupAdd(uvec2(found ? 1 : 0, degree));
        if (subgroupElect()) {
            atomicAdd(totals[0], sums.x);
            atomicAdd(totals[1], sums.y);
        }
    }
}
""")  # fmt: skip
def bottom_up_search(scale: float, rng: Generator) -> Dispatch:
    """A step of breadth-first search, in which unvisited vertices look for a parent."""
    n = scaled(500_000, scale)
    size = -(-n // 32)
    args = _random_graph(rng, n, 12) | {"frontier": words(rng, size) & words(rng, size)}
    args |= {"parents": rng.integers(-3, 1, n, np.int32), "reached": blank(size)}
    return args | {"totals": blank(2)} | counts(n=n), (n,)


@kernel((16, 16), """
#define BLOCK 16
shared int paths[BLOCK][BLOCK];
shared int vias[BLOCK][BLOCK];

void main(int lengths[], int through[]) {
    uint to = gl_LocalInvocationID.x, from = gl_LocalInvocationID.y;
    uint at = (gl_WorkGroupID.x * BLOCK + from) * BLOCK + to;
    paths[from][to] = from == to ? 0 : lengths[at];
    vias[from][to] = -1;
    for (int k = 0; k < BLOCK; k++) {
        barrier();
        int detour = paths[from][k] + paths[k][to];
        if (detour < paths[from][to]) {
            paths[from][to] = detour;
            vias[from][to] = k;
        }
    }
    lengths[at] = paths[from][to];
    through[at] = vias[from][to];
}
""", twin=True)  # fmt: skip
def floyd_warshall(scale: float, rng: Generator) -> Dispatch:
    """All shortest paths in each of many small graphs."""
    graphs = scaled(1600, scale)
    lengths = rng.integers(1, 100, (graphs, 16, 16), np.int32)
    return {"lengths": lengths, "through": np.zeros_like(lengths)}, (16 * graphs, 16)


@kernel(128, """
#define N 256
shared uvec2 items[N];

bool isAfter(uvec2 a, uvec2 b) { return a.x > b.x || (a.x == b.x && a.y > b.y); }

void main(uint keys[], uint order[]) {
    uint t = gl_LocalInvocationID.x, base = gl_WorkGroupID.x * N;
    for (uint i = t; i < N; i += N / 2) items[i] = uvec2(keys[base + i], base + i);
    for (uint size = 2; size <= N; size *= 2)
        for (uint stride = size / 2; stride > 0; stride /= 2) {
            barrier();
            uint low = 2 * t - (t & (stride - 1));
            uvec2 a = items[low], b = items[low + stride];
            if (isAfter(a, b) == ((low & size) == 0)) {
                items[low] = b;
                items[low + stride] = a;
            }
        }
    barrier();
    for (uint i = t; i < N; i += N / 2) {
        keys[base + i] = items[i].x;
        order[base + i] = items[i].y;
    }
}
""", twin=True)  # fmt: skip
def bitonic_argsort(scale: float, rng: Generator) -> Dispatch:
    """Sorts blocks of keys in shared memory, and gives the stable order."""
    blocks = scaled(1600, scale)
    args = {"keys": words(rng, blocks, 256, below=1000), "order": blank(blocks, 256)}
    return args, (blocks * 128,)


@kernel(64, """
#define MOST 16
struct Fragment { float depth; uint colour; };

void main(const Fragment fragments[], const uint starts[], vec4 pixels[], uint n) {
    uint pixel = gl_GlobalInvocationID.x;
    if (pixel >= n) return;
    Fragment layers[MOST];
    int count = int(min(starts[pixel + 1] - starts[pixel], MOST));
    for (int i = 0; i < count; i++) {
        Fragment fragment = fragments[starts[pixel] + i];
        int j = i;
        for (; j > 0 && layers[j - 1].depth < fragment.depth; j--) layers[j] = layers[j - 1];
        layers[j] = fragment;
    }
    vec4 blended = vec4(0.0, 0.0, 0.0, 1.0);
    for (int i = 0; i < count; i++) {
        vec4 colour = unpackUnorm4x8(layers[i].colour);
        blended = vec4(mix(blended.rgb, colour.rgb, colour.a), blended.a * (1.0 - colour.a));
    }
    pixels[pixel] = blended;
}
""", tolerance=1e-5)  # fmt: skip
def sorted_transparency(scale: float, rng: Generator) -> Dispatch:
    """Sorts each pixel's fragments by insertion, and blends them from back to front."""
    n = scaled(200_000, scale)
    starts = np.cumsum([0, *rng.integers(1, 13, n)]).astype(np.uint32)
    fragments = words(rng, int(starts[-1]), 2)
    fragments[:, 0] = rng.random(len(fragments), np.float32).view(np.uint32)
    args = {"fragments": fragments, "starts": starts, "pixels": unwritten((n, 4))}
    return args | counts(n=n), (n,)
