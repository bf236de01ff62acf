#version 450
// A stack machine: each invocation runs its own program, so all of its control flow diverges.
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Code { uint code[][24]; };
layout(binding = 1) writeonly buffer Out { ivec2 results[]; };
struct Machine { int stack[8]; uint top; ivec4 registers; };
Machine vm = Machine(int[](1, 2, 3, 4, 5, 6, 7, 8), 3, ivec4(-1, 0, 1, 2));

void push(int x) { vm.stack[vm.top++ & 7] = x; }
int pop() { return vm.stack[--vm.top & 7]; }

int execute(uint id, out int steps) {
    uint pc = 0;
    for (steps = 0; steps < 60; steps++) {
        uint word = code[id][pc++ % 24];
        int operand = int(word) >> 20;
        switch (word % 13) {
        case 0: case 1: push(operand); continue;
        case 2: push(-pop());
        case 3: push(pop() + pop()); break;
        case 4: vm.registers[operand & 3] = pop(); break;
        case 5: if (pop() > 0 || pop() < operand) break;
        default: push(vm.registers[operand & 3]);
        case 6: push(pop() * 31); break;
        case 7: if ((pop() & 1) == 0) { pc += operand & 7; continue; } break;
        case 8:
            for (int n = operand & 3; n > 0; n--) {
                if ((pop() & 1) == 0 && steps > 40) return -n;
                if (vm.top == 2) break;
            }
            break;
        case 9:
            switch (operand & 3) {
            case 0: if (steps > 20) return pop();
            case 1: continue;
            }
            vm.registers = vm.registers.yzwx;
        }
        vm.registers.w ^= vm.stack[(vm.top - 1) & 7];
    }
    return pop() ^ vm.registers.x ^ vm.registers.w;
}

void main() {
    int steps, value = execute(gl_GlobalInvocationID.x, steps);
    results[gl_GlobalInvocationID.x] = ivec2(value, steps);
}
