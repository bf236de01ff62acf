"""Text and cryptography."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, words
from benchmarks.workloads.workload import scaled


@kernel(64, """
#define STATES 32
#define CLASSES 16
shared uint moves[STATES * CLASSES];

void main(const uint table[], const uint text[], uint matches[], uint chunks, uint chunkWords) {
    for (uint i = gl_LocalInvocationID.x; i < STATES * CLASSES; i += 64) moves[i] = table[i];
    barrier();
    uint chunk = gl_GlobalInvocationID.x;
    if (chunk >= chunks) return;
    uint state = 0, found = 0;
    for (uint w = 0; w < chunkWords; w++) {
        uint word = text[chunk * chunkWords + w];
        for (int b = 0; b < 4; b++, word >>= 8) {
            state = moves[state * CLASSES + (word & 255u) % CLASSES];
            if (state >= STATES - 3) found++;
        }
    }
    matches[chunk] = found;
}
""", twin=True)  # fmt: skip
def automaton_scan(scale: float, rng: Generator) -> Dispatch:
    """Counts the matches of a finite automaton, whose table is in shared memory."""
    chunks, length = scaled(200_000, scale), 18
    args = {"table": words(rng, 32, 16, below=32), "text": words(rng, chunks, length)}
    return args | {"matches": blank(chunks)} | counts(chunks=chunks, chunkWords=length), (chunks,)


@kernel(256, """
uint letter(uint six) {
    if (six < 26) return six + 65;
    if (six < 52) return six + 71;
    if (six < 62) return six - 4;
    return six == 62 ? 43 : 47;
}

void main(const uint data[], uvec4 text[], uint n) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uint bytes[12], quads[4];
    for (uint i = 0; i < 12; i++) bytes[i] = data[3 * id + i / 4] >> (8 * (i % 4)) & 255u;
    for (uint q = 0; q < 4; q++) {
        uint bits = bytes[3 * q] << 16 | bytes[3 * q + 1] << 8 | bytes[3 * q + 2];
        quads[q] = 0;
        for (uint i = 0; i < 4; i++) quads[q] |= letter(bits >> (18 - 6 * i) & 63u) << (8 * i);
    }
    text[id] = uvec4(quads[0], quads[1], quads[2], quads[3]);
}
""", twin=True)  # fmt: skip
def base64_encode(scale: float, rng: Generator) -> Dispatch:
    """Encodes twelve bytes in each invocation."""
    n = scaled(400_000, scale)
    return {"data": words(rng, n, 3), "text": blank(n, 4)} | counts(n=n), (n,)


@kernel(64, """
#extension GL_KHR_shader_subgroup_arithmetic : require

void main(const uint text[], const uint starts[], uint hashes[], uint summary[], uint lines) {
    uint line = gl_GlobalInvocationID.x, characters = 0, highest = 0;
    if (line < lines) {
        uint at = starts[line], end = starts[line + 1], hash = 2166136261u;
        while (at < end) {
            uint point = bitfieldExtract(text[at >> 2], int(at & 3u) * 8, 8), more;
            at++;
            switch (point >> 4) {
                case 12: case 13: more = 1; point &= 31u; break;
                case 14: more = 2; point &= 15u; break;
                case 15: more = 3; point &= 7u; break;
                default: more = 0;
            }
            for (; more > 0 && at < end; more--, at++)
                point = point << 6 | bitfieldExtract(text[at >> 2], int(at & 3u) * 8, 6);
            if (point - 65 < 26) point += 32;
            hash = (hash ^ point) * 16777619u;
            highest = max(highest, point);
            characters++;
        }
        hashes[line] = hash;
    }
    characters = subgroupAdd(characters);
    highest = subgroupMax(highest);
    if (subgroupElect()) {
        atomicAdd(summary[0], characters);
        atomicMax(summary[1], highest);
    }
}
""")  # fmt: skip
def utf8_hash(scale: float, rng: Generator) -> Dispatch:
    """Decodes lines of UTF-8, and hashes their characters without regard to case."""
    lines = scaled(160_000, scale)
    alphabet = list("The quick brown fox \u00e9\u00df\u0416\u4e2d\u20ac\U0001f600")
    phrases = ["".join(rng.choice(alphabet, rng.integers(4, 28))).encode() for _ in range(200)]
    chosen = [phrases[n] for n in rng.integers(0, len(phrases), lines)]
    text = b"".join(chosen)
    args = {"text": np.frombuffer(text + bytes(-len(text) % 4), np.uint32).copy()}
    args |= {"starts": np.cumsum([0, *map(len, chosen)]).astype(np.uint32)}
    return args | {"hashes": blank(lines), "summary": blank(2)} | counts(lines=lines), (lines,)


@kernel(64, """
#extension GL_EXT_control_flow_attributes : require

uint rotl(uint x, uint n) { return x << n | x >> (32 - n); }

void main(const uint messages[], uint digests[], uint n, uint blocks) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uint h[5] = {0x67452301u, 0xefcdab89u, 0x98badcfeu, 0x10325476u, 0xc3d2e1f0u};
    for (uint block = 0; block < blocks; block++) {
        uint w[16], a = h[0], b = h[1], c = h[2], d = h[3], e = h[4];
        for (uint i = 0; i < 16; i++) w[i] = messages[(id * blocks + block) * 16 + i];
        [[unroll]] for (uint t = 0; t < 80; t++) {
            if (t >= 16) {
                uint earlier = w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15];
                w[t & 15] = rotl(earlier ^ w[t & 15], 1);
            }
            uint f;
            if (t < 20) f = ((b & c) | (~b & d)) + 0x5a827999u;
            else if (t < 40) f = (b ^ c ^ d) + 0x6ed9eba1u;
            else if (t < 60) f = ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdcu;
            else f = (b ^ c ^ d) + 0xca62c1d6u;
            uint sum = rotl(a, 5) + f + e + w[t & 15];
            e = d; d = c; c = rotl(b, 30); b = a; a = sum;
        }
        h[0] += a; h[1] += b; h[2] += c; h[3] += d; h[4] += e;
    }
    for (uint i = 0; i < 5; i++) digests[id * 5 + i] = h[i];
}
""", twin=True)  # fmt: skip
def sha1(scale: float, rng: Generator) -> Dispatch:
    """SHA-1 of messages that are already padded."""
    n, blocks = scaled(131_072, scale), 2
    args = {"messages": words(rng, n, blocks, 16), "digests": blank(n, 5)}
    return args | counts(n=n, blocks=blocks), (n,)


@kernel(128, """
shared uint mixed[256];

uint rotr(uint x, uint n) { return x >> n | x << (32 - n); }

void main(const uint table[], const uvec4 roundKeys[], uvec4 data[], uint n, uint rounds) {
    for (uint i = gl_LocalInvocationID.x; i < 256; i += 128) mixed[i] = table[i];
    barrier();
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uvec4 s = uvec4(0x243f6a88u, 0x85a308d3u, 0u, id) ^ roundKeys[0], t;
    for (uint r = 1; r < rounds; r++) {
        for (int c = 0; c < 4; c++)
            t[c] = mixed[s[c] >> 24] ^ rotr(mixed[s[(c + 1) % 4] >> 16 & 255u], 8)
                ^ rotr(mixed[s[(c + 2) % 4] >> 8 & 255u], 16)
                ^ rotr(mixed[s[(c + 3) % 4] & 255u], 24);
        s = t ^ roundKeys[r];
    }
    for (int c = 0; c < 4; c++) {
        t[c] = 0;
        for (int b = 0; b < 4; b++)
            t[c] = t[c] << 8 | mixed[s[(c + b) % 4] >> (24 - 8 * b) & 255u] >> 8 & 255u;
    }
    data[id] ^= t ^ roundKeys[rounds];
}
""")  # fmt: skip
def aes_counter_mode(scale: float, rng: Generator) -> Dispatch:
    """The rounds of AES in counter mode. Its table and its round keys are random."""
    n, rounds = scaled(250_000, scale), 10
    args = {"table": words(rng, 256), "roundKeys": words(rng, rounds + 1, 4)}
    return args | {"data": words(rng, n, 4)} | counts(n=n, rounds=rounds), (n,)


@kernel(64, """
const uint PRIME = 2013265921u;
const uint INVERSE = 2281701377u;  // of the prime, modulo 2 ** 32

uint multiply(uint a, uint b) {
    uint high, low, excess, unused;
    umulExtended(a, b, high, low);
    umulExtended(low * INVERSE, PRIME, excess, unused);
    return high < excess ? high - excess + PRIME : high - excess;
}

uint add(uint a, uint b) { return min(a + b, a + b - PRIME); }

uint seventhPower(uint x) {
    uint square = multiply(x, x);
    return multiply(multiply(square, square), multiply(square, x));
}

void main(const uint constants[], const uint diagonal[], uint states[], uint n, uint rounds) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uint state[16];
    for (int i = 0; i < 16; i++) state[i] = states[i * n + id];
    for (uint r = 0; r < rounds; r++) {
        bool isFull = r == 0 || r == rounds - 1;
        uint sum = 0;
        for (int i = 0; i < 16; i++) {
            if (isFull || i == 0) state[i] = seventhPower(add(state[i], constants[r * 16 + i]));
            sum = add(sum, state[i]);
        }
        for (int i = 0; i < 16; i++) state[i] = add(sum, multiply(state[i], diagonal[i]));
    }
    for (int i = 0; i < 16; i++) states[i * n + id] = state[i];
}
""")  # fmt: skip
def field_permutation(scale: float, rng: Generator) -> Dispatch:
    """A permutation in the manner of Poseidon, with Montgomery products in a prime field."""
    n, rounds, prime = scaled(131_072, scale), 6, 2013265921
    args = {"constants": words(rng, rounds, 16, below=prime)}
    args |= {"diagonal": words(rng, 16, below=prime), "states": words(rng, 16, n, below=prime)}
    return args | counts(n=n, rounds=rounds), (n,)
