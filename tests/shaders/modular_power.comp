#version 450
// Miller-Rabin and the extended Euclid, in 64-bit integers.
#extension GL_ARB_gpu_shader_int64 : require
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer In { uint numbers[]; };
layout(binding = 1) writeonly buffer Out { i64vec2 results[]; };

uint64_t power(uint64_t base, uint64_t exponent, uint64_t modulus) {
    uint64_t result = 1;
    for (base %= modulus; exponent != 0; exponent >>= 1, base = base * base % modulus)
        if ((exponent & 1ul) != 0) result = result * base % modulus;
    return result;
}

bool isPrime(uint n) {
    const uint WITNESSES[] = {2, 7, 61};
    int twos = findLSB(n - 1);
    for (int w = 0; w < WITNESSES.length(); w++) {
        uint64_t x = power(WITNESSES[w], (n - 1) >> twos, n);
        if (x == 1 || x == n - 1) continue;
        int r = 1;
        for (; r < twos; r++)
            if ((x = x * x % n) == n - 1) break;
        if (r >= twos) return false;
    }
    return true;
}

int64_t bezout(int64_t a, int64_t b) {
    int64_t x = 1, next = 0;
    while (b != 0) {
        int64_t q = a / b, held = b;
        b = a - q * b; a = held;
        held = next; next = x - q * next; x = held;
    }
    return x;
}

void main() {
    uint n = numbers[gl_GlobalInvocationID.x] | 0x101;
    results[gl_GlobalInvocationID.x] = i64vec2(isPrime(n), bezout(-int64_t(n) * 977, 0x1fffffffffffffffl));
}
