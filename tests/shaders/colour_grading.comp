#version 450
// Tone mapping, with its whole set-up in push constants.
layout(local_size_x = 8, local_size_y = 4) in;
struct Curve { vec3 lift; float gamma; };
layout(binding = 0) readonly buffer In { uvec2 halves[]; };
layout(binding = 1) writeonly buffer Out { vec4 colours[]; };
layout(push_constant) uniform Grade { mat3 mixer; Curve curves[2]; vec2 centre; float stops[4]; uint width; bool vignette; } grade;

vec3 toSrgb(vec3 c) {
    return mix(1.055 * pow(c, vec3(1 / 2.4)) - 0.055, 12.92 * c, lessThan(c, vec3(0.0031308)));
}

void main() {
    uvec2 p = gl_GlobalInvocationID.xy;
    uint i = p.y * grade.width + p.x;
    vec4 c = vec4(unpackHalf2x16(halves[i].x), unpackHalf2x16(halves[i].y));
    Curve curve = grade.curves[p.y & 1];
    c.rgb = grade.mixer * c.rgb * exp2(grade.stops[p.x % 4]);
    c.rgb = pow(tanh(c.rgb) + curve.lift, vec3(curve.gamma));
    vec2 away = vec2(p) - grade.centre;
    if (grade.vignette) c.rgb *= 1 - 0.5 * smoothstep(2, 9, length(away));
    colours[i] = vec4(toSrgb(clamp(c.rgb, 1e-4, 1)), c.a * degrees(atan(away.y, away.x)) / 180);
}
