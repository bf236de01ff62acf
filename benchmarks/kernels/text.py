"""Text, checksums and cryptography: integer work on bytes and words."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from benchmarks.kernels.kernel import Dispatch, blank, counts, kernel, words
from benchmarks.workloads.workload import scaled


@kernel(64, """
#define LONGEST 12

void main(const uint letters[], const uint lengths[], const uint query[], uint distances[],
          uint n) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uint row[LONGEST + 1];
    for (uint j = 0; j <= LONGEST; j++) row[j] = j;
    uint count = lengths[id];
    for (uint i = 0; i < count; i++) {
        uint letter = (letters[id * 4 + i / 4] >> (8 * (i % 4))) & 255u;
        uint diagonal = row[0];
        row[0] = i + 1;
        for (uint j = 1; j <= LONGEST; j++) {
            uint replaced = diagonal + (letter == query[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = min(replaced, min(row[j], row[j - 1]) + 1);
        }
    }
    distances[id] = row[LONGEST];
}
""", twin=True)  # fmt: skip
def edit_distance(scale: float, rng: Generator) -> Dispatch:
    """The distance from a query to each of many words of up to 16 letters."""
    n = scaled(1 << 17, scale)
    args = {"letters": rng.integers(97, 103, (n, 16), np.uint8).view(np.uint32)}
    args |= {"lengths": 3 + words(rng, n, below=14), "query": 97 + words(rng, 12, below=6)}
    return args | {"distances": blank(n)} | counts(n=n), (n,)


@kernel(128, """
#extension GL_EXT_shader_8bit_storage : require

void main(const uint8_t text[], ivec2 parsed[], uint lines, uint pitch) {
    uint line = gl_GlobalInvocationID.x;
    if (line >= lines) return;
    int total = 0, value = 0, sign = 1, fields = 0;
    for (uint at = line * pitch; at < (line + 1) * pitch; at++) {
        int c = int(uint(text[at]));
        if (c == 10) break;
        switch (c) {
        case 32: break;
        case 45: sign = -sign; break;
        case 44:
            total += sign * value;
            value = 0;
            sign = 1;
            fields++;
            break;
        default:
            if (c >= 48 && c <= 57) value = value * 10 + c - 48;
        }
    }
    total += sign * value;
    parsed[line] = ivec2(total / 4, total / (fields + 1));
}
""")  # fmt: skip
def parse_numbers(scale: float, rng: Generator) -> Dispatch:
    """Sums the comma-separated numbers on each line, a byte at a time."""
    lines, pitch = scaled(1 << 17, scale), 40
    text = rng.choice(np.frombuffer(b"01234567890123456789,,,,,, -\n", np.uint8), (lines, pitch))
    args = {"text": text, "parsed": np.zeros((lines, 2), np.int32)}
    return args | counts(lines=lines, pitch=pitch), (lines,)


@kernel(256, """
shared uint table[256];

void main(const uint data[], uint sums[], uint n, uint length) {
    uint entry = gl_LocalInvocationID.x;
    for (int bit = 0; bit < 8; bit++)
        entry = (entry & 1u) != 0 ? 0xEDB88320u ^ (entry >> 1) : entry >> 1;
    table[gl_LocalInvocationID.x] = entry;
    barrier();
    uint id = gl_GlobalInvocationID.x, crc = 0xFFFFFFFFu;
    if (id >= n) return;
    for (uint i = 0; i < length; i++) {
        uint word = data[id * length + i];
        for (int b = 0; b < 4; b++) {
            crc = table[(crc ^ word) & 255u] ^ (crc >> 8);
            word >>= 8;
        }
    }
    sums[id] = ~crc;
}
""", twin=True)  # fmt: skip
def crc32(scale: float, rng: Generator) -> Dispatch:
    """The checksum of each packet, from a table in shared memory."""
    n, length = scaled(1 << 18, scale), 16
    return {"data": words(rng, n, length), "sums": blank(n)} | counts(n=n, length=length), (n,)


@kernel(64, """
#define ROTATE(v, n) ((v) << (n) | (v) >> (32 - (n)))
#define STEP(a, b, d, n) x[a] += x[b]; x[d] = ROTATE(x[d] ^ x[a], n);
#define QUARTER(a, b, c, d) STEP(a, b, d, 16) STEP(c, d, b, 12) STEP(a, b, d, 8) STEP(c, d, b, 7)

void main(const uint state[], uint data[], uint blocks) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= blocks) return;
    uint start[16], x[16];
    for (int i = 0; i < 16; i++) start[i] = state[i];
    start[12] += id;
    for (int i = 0; i < 16; i++) x[i] = start[i];
    for (int pair = 0; pair < 10; pair++) {
        QUARTER(0, 4, 8, 12) QUARTER(1, 5, 9, 13) QUARTER(2, 6, 10, 14) QUARTER(3, 7, 11, 15)
        QUARTER(0, 5, 10, 15) QUARTER(1, 6, 11, 12) QUARTER(2, 7, 8, 13) QUARTER(3, 4, 9, 14)
    }
    for (int i = 0; i < 16; i++) data[id * 16 + i] ^= x[i] + start[i];
}
""", twin=True)  # fmt: skip
def chacha20(scale: float, rng: Generator) -> Dispatch:
    """A stream cipher, with a block in each invocation."""
    blocks = scaled(1 << 17, scale)
    args = {"state": words(rng, 16), "data": words(rng, blocks, 16)}
    return args | counts(blocks=blocks), (blocks,)


@kernel(64, """
#define LIMBS 8

void main(const uint a[], const uint b[], uint products[], uint n) {
    uint id = gl_GlobalInvocationID.x;
    if (id >= n) return;
    uint x[LIMBS], result[2 * LIMBS];
    for (int i = 0; i < LIMBS; i++) {
        x[i] = a[i * n + id];
        result[i] = 0;
    }
    for (int i = 0; i < LIMBS; i++) {
        uint y = b[i * n + id], carry = 0;
        for (int j = 0; j < LIMBS; j++) {
            uint high, low, first, second;
            umulExtended(x[j], y, high, low);
            low = uaddCarry(low, carry, first);
            result[i + j] = uaddCarry(result[i + j], low, second);
            carry = high + first + second;
        }
        result[i + LIMBS] = carry;
    }
    for (int i = 0; i < 2 * LIMBS; i++) products[i * n + id] = result[i];
}
""")  # fmt: skip
def big_multiply(scale: float, rng: Generator) -> Dispatch:
    """Products of integers of 256 bits."""
    n = scaled(1 << 17, scale)
    args = {"a": words(rng, 8, n), "b": words(rng, 8, n), "products": blank(16, n)}
    return args | counts(n=n), (n,)
