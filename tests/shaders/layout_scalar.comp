#version 450
// Tightly packed vertices of mixed widths.
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 16) in;
struct Vertex { vec3 position; u8vec3 colour; int8_t bone; i16vec3 normal; uint8_t flags; mat2x3 frame; int64_t id; };
layout(scalar, binding = 0) readonly buffer In { Vertex vertices[]; };
layout(scalar, binding = 1) writeonly buffer Out { uint16_t header; Vertex moved[]; };
layout(scalar, binding = 2) writeonly buffer Points { vec3 points[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= vertices.length()) return;
    Vertex v = vertices[i];
    v.position += v.frame * vec2(v.bone, v.flags);
    v.colour = v.colour.bgr + uint8_t(200);
    v.normal = -v.normal.yzx >> int16_t(2);
    v.id += v.bone;
    moved[vertices.length() - 1 - i] = v;
    points[i] = v.position;
    if (i == 0) header = uint16_t(moved.length());
}
