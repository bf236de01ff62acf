"""Graphs, sorting and searching, whose loops and addresses depend on the data."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, words
from benchmarks.workloads.workload import Array, scaled


def _graph(rng: Generator, nodes: int) -> dict[str, Array]:
    """Rows of sorted neighbours, whose lengths vary widely."""
    degrees = np.minimum(rng.geometric(1 / 6, nodes), 40)
    owners = np.repeat(np.arange(nodes), degrees)
    targets = (owners + rng.integers(1, 50, owners.size)) % nodes
    starts = np.concatenate([[0], degrees.cumsum()]).astype(np.uint32)
    return {"starts": starts, "targets": targets[np.lexsort((targets, owners))].astype(np.uint32)}


@kernel(128, """
void main(const uint starts[], const uint targets[], const uint lengths[], const uint before[],
          uint after[], uint changed[], uint nodes) {
    uint node = gl_GlobalInvocationID.x;
    if (node >= nodes || before[node] == 0xFFFFFFFFu) return;
    for (uint edge = starts[node]; edge < starts[node + 1]; edge++) {
        uint to = targets[edge], through = before[node] + lengths[edge];
        if (through < before[to]) {
            atomicMin(after[to], through);
            changed[0] = 1;
        }
    }
}
""", twin=True)  # fmt: skip
def relax_edges(scale: float, rng: Generator) -> Dispatch:
    """One round of the search for shortest paths."""
    nodes = 64 + scaled(1 << 18, scale)
    args, before = _graph(rng, nodes), words(rng, nodes, below=1000)
    before[rng.random(nodes) < 0.3] = 0xFFFFFFFF
    args |= {"lengths": words(rng, args["targets"].size, below=100), "before": before}
    return args | {"after": before.copy(), "changed": blank(1)} | counts(nodes=nodes), (nodes,)


@kernel(64, """
void main(const uint starts[], const uint targets[], uint triangles[], uint nodes) {
    uint node = gl_GlobalInvocationID.x;
    if (node >= nodes) return;
    uint first = starts[node], last = starts[node + 1], found = 0;
    for (uint edge = first; edge < last; edge++) {
        uint other = targets[edge], i = first, j = starts[other], end = starts[other + 1];
        while (i < last && j < end) {
            uint mine = targets[i], theirs = targets[j];
            if (mine == theirs) found++;
            if (mine <= theirs) i++;
            if (theirs <= mine) j++;
        }
    }
    triangles[node] = found;
}
""", twin=True)  # fmt: skip
def count_triangles(scale: float, rng: Generator) -> Dispatch:
    """Intersects sorted lists of neighbours, in divergent loops."""
    nodes = 64 + scaled(1 << 16, scale)
    return _graph(rng, nodes) | {"triangles": blank(nodes)} | counts(nodes=nodes), (nodes,)


@kernel(64, """
struct Node { ivec2 low; ivec2 high; int left; int right; };

bool overlaps(Node node, ivec4 box) {
    return all(lessThanEqual(node.low, box.zw)) && all(greaterThanEqual(node.high, box.xy));
}

void main(const Node tree[], const ivec4 boxes[], uint hits[], uint n) {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    ivec4 box = boxes[i];
    int stack[16], top = 0;
    uint found = 0;
    stack[top++] = 0;
    while (top > 0) {
        Node node = tree[stack[--top]];
        if (!overlaps(node, box)) continue;
        if (node.left < 0) {
            found++;
        } else {
            stack[top++] = node.right;
            stack[top++] = node.left;
        }
    }
    hits[i] = found;
}
""")  # fmt: skip
def range_query(scale: float, rng: Generator) -> Dispatch:
    """Counts the cells of a tree that a box touches, with a private stack."""
    n, nodes = scaled(1 << 17, scale), 1023
    tree = np.full((nodes, 6), -1, np.int32)
    tree[0, :4] = 0, 0, 4096, 4096
    for parent in range(nodes // 2):
        left, axis = 2 * parent + 1, (parent + 1).bit_length() % 2
        tree[parent, 4:], tree[left : left + 2, :4] = (left, left + 1), tree[parent, :4]
        tree[left, 2 + axis] = tree[left + 1, axis] = tree[parent, [axis, 2 + axis]].sum() // 2
    low = rng.integers(0, 4096, (n, 2), np.int32)
    boxes = np.hstack([low, low + rng.integers(0, 200, (n, 2), np.int32)])
    return {"tree": tree, "boxes": boxes, "hits": blank(n)} | counts(n=n), (n,)


@kernel(128, """
#define EACH 8

void main(const uint a[], const uint b[], uint merged[], uint n) {
    uint diagonal = gl_GlobalInvocationID.x * EACH;
    if (diagonal >= 2 * n) return;
    uint low = diagonal > n ? diagonal - n : 0, high = min(diagonal, n);
    while (low < high) {
        uint middle = (low + high) / 2;
        if (a[middle] <= b[diagonal - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    uint i = low, j = diagonal - low;
    for (uint k = 0; k < EACH; k++) {
        if (j >= n || (i < n && a[i] <= b[j])) merged[diagonal + k] = a[i++];
        else merged[diagonal + k] = b[j++];
    }
}
""", twin=True)  # fmt: skip
def merge_path(scale: float, rng: Generator) -> Dispatch:
    """Merges two sorted arrays. Each invocation finds its part by bisection."""
    n = 4 * scaled(1 << 18, scale)
    a, b = np.sort(words(rng, 2, n))
    return {"a": a, "b": b, "merged": blank(2 * n)} | counts(n=n), (n // 4,)


@kernel(128, """
#extension GL_KHR_shader_subgroup_ballot : require
shared uint totals[16][16];
shared uint sums[16];

void main(const uint keys[], uint sorted[], uint shift) {
    uint key = keys[gl_GlobalInvocationID.x], digit = bitfieldExtract(key, int(shift), 4);
    for (uint i = gl_LocalInvocationID.x; i < 256; i += 128) totals[i / 16][i % 16] = 0;
    barrier();
    uvec4 alike = subgroupBallot(true);
    for (int bit = 0; bit < 4; bit++) {
        bool set = (digit >> bit & 1) != 0;
        uvec4 voters = subgroupBallot(set);
        alike &= set ? voters : ~voters;
    }
    uint rank = subgroupBallotExclusiveBitCount(alike);
    if (rank == 0) totals[digit][gl_SubgroupID] = subgroupBallotBitCount(alike);
    barrier();
    if (gl_LocalInvocationID.x < 16) {
        uint sum = 0;
        for (uint s = 0; s < gl_NumSubgroups; s++) sum += totals[gl_LocalInvocationID.x][s];
        sums[gl_LocalInvocationID.x] = sum;
    }
    barrier();
    for (uint d = 0; d < digit; d++) rank += sums[d];
    for (uint s = 0; s < gl_SubgroupID; s++) rank += totals[digit][s];
    sorted[gl_WorkGroupID.x * 128 + rank] = key;
}
""")  # fmt: skip
def radix_rank(scale: float, rng: Generator) -> Dispatch:
    """A stable sort of each workgroup's keys by one digit, with ballots."""
    n = 128 * scaled(4096, scale)
    return {"keys": words(rng, n), "sorted": blank(n)} | counts(shift=8), (n,)


@kernel(256, """
#extension GL_KHR_shader_subgroup_arithmetic : require
shared uint totals[32];

void main(const uvec4 values[], uint kept[], uint lengths[], uint limit) {
    uvec4 mine = values[gl_GlobalInvocationID.x];
    uint count = 0;
    for (int i = 0; i < 4; i++) count += uint(mine[i] < limit);
    uint place = subgroupExclusiveAdd(count), total = subgroupAdd(count);
    if (subgroupElect()) totals[gl_SubgroupID] = total;
    barrier();
    for (uint s = 0; s < gl_SubgroupID; s++) place += totals[s];
    for (int i = 0; i < 4; i++)
        if (mine[i] < limit) kept[gl_WorkGroupID.x * 1024 + place++] = mine[i];
    if (gl_LocalInvocationID.x == 255) lengths[gl_WorkGroupID.x] = place;
}
""")  # fmt: skip
def compact(scale: float, rng: Generator) -> Dispatch:
    """Keeps each workgroup's values that are below a limit, in order."""
    groups = scaled(2048, scale)
    args = {"values": words(rng, groups, 1024, below=100), "kept": blank(groups, 1024)}
    return args | {"lengths": blank(groups)} | counts(limit=40), (256 * groups,)


@kernel(64, """
void main(const uint nodes[], const uint keys[], uint found[]) {
    uint i = gl_GlobalInvocationID.x, key = keys[i], stack[16], top = 0u, total = 0u;
    stack[top++] = 1u;
    while (top > 0u) {
        uint at = stack[--top], node = nodes[at];
        total += node & key;
        if (at < 128u) {
            if (((node ^ key) & 3u) != 0u) stack[top++] = 2u * at;
            if (((node ^ key) & 12u) != 0u) stack[top++] = 2u * at + 1u;
        }
    }
    found[i] = total;
}
""", twin=True)  # fmt: skip
def walk_tree(scale: float, rng: Generator) -> Dispatch:
    """A depth-first search of a binary tree, with a stack for each invocation."""
    n = 64 * scaled(1 << 10, scale)
    return {"nodes": words(rng, 256), "keys": words(rng, n), "found": blank(n)}, (n,)


@kernel(64, """
void main(const uint values[], uint totals[], uint large[]) {
    uint v = values[gl_GlobalInvocationID.x];
    atomicAdd(totals[0], v >> 16);
    atomicMax(totals[1], v);
    if (v > 0x40000000u) large[atomicAdd(totals[2], 1u)] = 1u;
}
""", twin=True)  # fmt: skip
def tally(scale: float, rng: Generator) -> Dispatch:
    """A sum, a maximum and a list's length, each in one dword that all invocations update."""
    n = 64 * scaled(1 << 12, scale)
    return {"values": words(rng, n), "totals": blank(3), "large": blank(n)}, (n,)


@kernel(64, """
const int dx[8] = {-1, 0, 1, -1, 1, -1, 0, 1};
const int dy[8] = {-1, -1, -1, 0, 0, 1, 1, 1};
void main(const uint slopes[], uint ends[], uint rows, uint steps) {
    uint i = gl_GlobalInvocationID.x;
    int x = int(i % 64u), y = int(i / 64u);
    for (uint k = 0u; k < steps; k++) {
        uint way = slopes[y * 64 + x] & 7u;
        x = clamp(x + dx[way], 0, 63);
        y = clamp(y + dy[way], 0, int(rows) - 1);
    }
    ends[i] = uint(y * 64 + x);
}
""", twin=True)  # fmt: skip
def follow_flow(scale: float, rng: Generator) -> Dispatch:
    """Where water from each cell of a grid ends up, by a table of the eight directions."""
    rows = scaled(1 << 11, scale)
    args = {"slopes": words(rng, 64 * rows), "ends": blank(64 * rows)}
    return args | counts(rows=rows, steps=16), (64 * rows,)
