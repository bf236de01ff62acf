#version 450
// Levenshtein distances, in two rows whose length the host picks.
layout(local_size_x = 20) in;
layout(constant_id = 7) const int LONGEST = 4;
layout(binding = 0) readonly buffer Words { uint letters[]; };
layout(binding = 1) writeonly buffer Out { int distances[]; };

int measure(uint word) {
    int n = 0;
    while (n < LONGEST && letters[word * LONGEST + n] != 0) n++;
    return n;
}

void main() {
    uint a = gl_LocalInvocationID.x, b = gl_WorkGroupID.x;
    int rows[2][LONGEST + 1], m = measure(a), n = measure(b);
    for (int j = 0; j <= n; j++) rows[0][j] = j;
    for (int i = 1; i <= m; i++) {
        int now = i & 1, last = 1 - now;
        rows[now][0] = i;
        for (int j = 1; j <= n; j++) {
            int cost = int(letters[a * LONGEST + i - 1] != letters[b * LONGEST + j - 1]);
            rows[now][j] = min(min(rows[last][j], rows[now][j - 1]) + 1, rows[last][j - 1] + cost);
        }
    }
    distances[b * 20 + a] = rows[m & 1][n];
}
