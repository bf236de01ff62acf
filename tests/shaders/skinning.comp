#version 450
// Blends row-major 4x3 bone matrices, and moves normals by the inverse transpose.
layout(local_size_x = 32) in;
layout(std140, row_major, binding = 0) uniform Bones { mat4x3 bones[8]; };
layout(binding = 1) readonly buffer Skin { uvec2 skins[]; };
layout(binding = 2) buffer Mesh { vec4 vertices[][2]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec4 weights = unpackUnorm4x8(skins[i].y) + 0.01;
    weights /= dot(weights, vec4(1));
    mat4x3 blend = mat4x3(0);
    for (int k = 0; k < 4; k++) blend += bones[skins[i].x >> 8 * k & 7] * weights[k];
    vertices[i][0].xyz = blend * vec4(vertices[i][0].xyz, 1);
    vertices[i][1] = vec4(normalize(vertices[i][1].xyz * inverse(mat3(blend))), determinant(mat3(blend)));
}
