#version 450
// Copies padded structs from a std140 uniform buffer into std430 and std140 storage.
layout(local_size_x = 6) in;
struct Light { vec3 colour; float range; vec2 cone; bool on; };
struct Material { float weights[3]; Light lights[2]; mat3 basis; ivec3 tag; mat2 warp; uint id; };
layout(std140, binding = 0) uniform Scene { float gain; Material materials[6]; } scene;
layout(std430, binding = 1) buffer Tight { uint count; Material tight[]; };
layout(std140, binding = 2) buffer Loose { Material loose[]; };

void dim(inout Light light, float gain) {
    if (light.on) light.colour.zx *= gain;
    light.on = !light.on;
}

void main() {
    uint i = gl_LocalInvocationID.x;
    Material m = scene.materials[5 - i];
    dim(m.lights[i & 1], scene.gain);
    m.weights[i % 3] += m.basis[i % 3][i / 2] + m.warp[i & 1].y;
    tight[i] = m;
    loose[i].lights = m.lights;
    loose[i].warp = transpose(m.warp);
    loose[i].weights[i % 3] = m.lights[1].range;
    if (i == 0) count = tight.length() * 100 + loose.length();
}
