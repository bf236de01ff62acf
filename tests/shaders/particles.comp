#version 450
// One step of particles that bounce off planes. Padding between members must survive.
layout(local_size_x = 64) in;
struct Particle { vec3 position; vec3 velocity; float age; vec2 size; };
layout(std430, binding = 0) buffer Particles { Particle particles[]; };
layout(std140, binding = 1) uniform World { vec3 gravity; float dt; int planeCount; vec4 planes[4]; };

void bounce(vec4 plane, inout vec3 position, inout vec3 velocity) {
    float depth = dot(vec4(position, 1), plane);
    if (depth >= 0) return;
    position -= depth * plane.xyz;
    velocity = 0.8 * reflect(velocity, plane.xyz);
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= particles.length() || particles[i].age < 0) return;
    Particle p = particles[i];
    p.velocity += gravity * dt - 0.1 * length(p.velocity) * p.velocity * dt;
    p.position = fma(p.velocity, vec3(dt), p.position);
    for (int k = 0; k < planeCount; k++) bounce(planes[k], p.position, p.velocity);
    p.size *= 1 - smoothstep(0, 2, p.age += dt);
    particles[i] = p;
}
