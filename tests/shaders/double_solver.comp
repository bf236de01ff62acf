#version 450
// Solves 4x4 systems in doubles by pivoting, and again by the inverse.
layout(local_size_x = 16) in;
struct System { dmat4 a; dvec4 b; };
layout(binding = 0) readonly buffer In { System systems[]; };
layout(binding = 1) writeonly buffer Out { dvec4 solutions[][3]; };

dvec4 solve(dmat4 rows, dvec4 b) {
    for (int c = 0; c < 4; c++) {
        int pivot = c;
        for (int r = c + 1; r < 4; r++)
            if (abs(rows[r][c]) > abs(rows[pivot][c])) pivot = r;
        dvec4 row = rows[pivot];
        double value = b[pivot];
        rows[pivot] = rows[c]; b[pivot] = b[c];
        rows[c] = row / row[c]; b[c] = value / row[c];
        for (int r = 0; r < 4; r++) {
            if (r == c) continue;
            b[r] -= rows[r][c] * b[c];
            rows[r] -= rows[r][c] * rows[c];
        }
    }
    return b;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    System s = systems[i];
    solutions[i][0] = solve(transpose(s.a), s.b);
    solutions[i][1] = inverse(s.a) * s.b;
    solutions[i][2] = dvec4(determinant(s.a), length(s.b), floor(s.b.x * 1e12lf), fract(s.b.y));
}
