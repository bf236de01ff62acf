#version 450
// Non-square matrices in both majors: whole, by column and by element.
layout(local_size_x = 12) in;
struct Factors { mat2x3 a; mat4x2 b[2]; };
layout(std430, row_major, binding = 0) readonly buffer In { Factors factors[]; };
layout(std430, binding = 1) buffer Out {
    layout(row_major) mat4x3 products[12];
    layout(column_major) mat3x4 transposes[12];
    layout(row_major) mat3x2 edited[12];
    vec4 picks[12];
};

void main() {
    uint i = gl_LocalInvocationID.x;
    Factors f = factors[i];
    mat4x3 product = f.a * f.b[i & 1];
    products[i] = product;
    transposes[i] = transpose(product) + outerProduct(vec4(f.b[0][1], f.b[1][3]), f.a[1]);
    edited[i][i % 3] = factors[i].b[1][i % 4];
    edited[i][(i + 1) % 3][i & 1] = factors[i].a[i & 1][i % 3];
    picks[i] = vec4(factors[i].a[i & 1], product[i % 4][i % 3]) + f.a[0] * product;
}
