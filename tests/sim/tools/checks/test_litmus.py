"""Khronos's litmus tests of the Vulkan memory model, as SPIR-V, give their published verdicts.

Storage class 0 is buffers, and class 1 is shared memory. A flag of class 1 that several workgroups
use goes in a buffer. An atomic spins until it reads the value that the test names.
"""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import ir
import sim
from tests import oracles
from tests.ir.spirv.language.shaders import whole_assembly

WIDTH, SUBGROUPS, VARIABLES, SEEDS = 8, 3, 8, 3
SCOPES = {"scopedev": 1, "scopewg": 2, "scopesg": 3, "scopeqf": 5}
SEMANTICS = {"semsc0": 0x40, "semsc1": 0x100, "semav": 0x2000, "semvis": 0x4000}


class Line(NamedTuple):
    group: int
    invocation: int
    tokens: set
    variable: str
    values: list


def read(text):
    """A test's instructions, and the name of each variable's location."""
    lines, aliases, group, subgroup, lane = [], {}, -1, 0, 0
    for line in text.splitlines():
        head, *rest = line.replace("=", " ").split() or ["//"]
        if head == "NEWWG":
            group, subgroup = group + 1, -1
        elif head == "NEWSG":
            subgroup, lane = subgroup + 1, -1
        elif head == "NEWTHREAD":
            lane += 1
        elif head == "SLOC":
            aliases[rest[1]] = rest[0]
        elif head[0].islower():
            tokens, (variable, *values) = set(head.split(".")), rest or [""]
            lines.append(Line(group, subgroup * WIDTH + lane, tokens, variable, values))
    assert all(line.invocation < SUBGROUPS * WIDTH for line in lines)
    return [line._replace(variable=aliases.get(line.variable, line.variable)) for line in lines]


def verdict(text):
    """Whether a test races, or None if it does not say or one dispatch cannot state it."""
    needs_more = re.search(r"^(SSW|cbar\S*scopedev)", text, re.M) or text.count("NEWQF") > 1
    found = re.search(r"^SATISFIABLE (?!NOCHAINS).*#dr([=>])0", text, re.M)
    return None if needs_more or not found else found[1] == ">"


def operands(tokens):
    scope = next((SCOPES[token] for token in tokens & SCOPES.keys()), 0)
    order = (0, 0x2, 0x4, 0x8)[("acq" in tokens) + 2 * ("rel" in tokens)]
    semantics = order + sum(SEMANTICS[token] for token in tokens & SEMANTICS.keys())
    return f"%u32_{scope}", f"%u32_{semantics}"


def instruction(line, n):
    tokens, at, values = line.tokens, f"%{line.variable}", [f"%u32_{v}" for v in line.values]
    scope, semantics = operands(tokens)
    if "membar" in tokens:
        return f"OpMemoryBarrier {scope} {semantics}"
    if not tokens & {"atom", "rmw"}:
        access = "NonPrivatePointer" if "nonpriv" in tokens else ""
        if tokens & {"av", "vis"}:
            access = f"MakePointer{'Available' if 'av' in tokens else 'Visible'}"
            access += f"|NonPrivatePointer {scope}"
        start = f"OpStore {at} {values[0]}" if "st" in tokens else f"%r{n} = OpLoad %u32 {at}"
        return f"{start} {access}"
    if len(values) == 2:
        code = f"CompareExchange %u32 {at} {scope} {semantics} %u32_0 {values[1]} {values[0]}"
    elif "st" in tokens:
        return f"OpAtomicStore {at} {scope} {semantics} {values[0]}"
    else:
        code = f"Load %u32 {at} {scope} {semantics}"
    if line.values == ["0"]:  # a stale value, which no interleaving gives
        return f"%r{n} = OpAtomic{code}"
    return f"""OpBranch %spin{n}
        %spin{n} = OpLabel
        %r{n} = OpAtomic{code}
        %seen{n} = OpIEqual %bool %r{n} {values[0]}
        OpLoopMerge %on{n} %spin{n} None
        OpBranchConditional %seen{n} %on{n} %spin{n}
        %on{n} = OpLabel"""


def only_if(id, value, code, n):
    return f"""%is{n} = OpIEqual %bool {id} %u32_{value}
        OpSelectionMerge %after{n} None
        OpBranchConditional %is{n} %then{n} %after{n}
        %then{n} = OpLabel
        {code}
        OpBranch %after{n}
        %after{n} = OpLabel"""


def workgroup(lines, numbers):
    """The code of a workgroup, whose invocations all meet at each control barrier."""
    phases, barriers, passed = defaultdict(list), {}, defaultdict(int)
    for line in lines:
        phase = passed[line.invocation]
        if "cbar" in line.tokens:
            barriers[phase] = "OpControlBarrier {0} {0} {1}".format(*operands(line.tokens))
            passed[line.invocation] += 1
        else:
            code = instruction(line, n := next(numbers))
            if f"%r{n} =" in code:  # a load whose result is unused would be removed
                code += f"""
                    %sink{n} = OpAccessChain %to_element %memory %u32_0 %u32_{VARIABLES + n}
                    OpStore %sink{n} %r{n}"""
            phases[phase].append(only_if("%me", line.invocation, code, next(numbers)))
    return "\n".join("\n".join([*phases[n], barriers.get(n, "")]) for n in range(len(barriers) + 1))


def module(lines):
    numbers, uses = itertools.count(), defaultdict(list)
    for line in lines:
        if line.tokens & {"sc0", "sc1"}:
            uses[line.variable].append(line)
    shared = [
        name
        for name, users in uses.items()
        if all("sc1" in use.tokens and use.group == users[0].group for use in users)
    ]
    body = [
        f"%{name} = OpAccessChain %to_element %memory %u32_0 %u32_{n}"
        for n, name in enumerate(uses)
        if name not in shared
    ]
    for group, own in itertools.groupby(lines, lambda line: line.group):
        body.append(only_if("%group", group, workgroup(own, numbers), next(numbers)))
    code = "\n".join(body)
    constants = sorted({*re.findall(r"%u32_(\d+)", code)})
    declarations = [f"%u32_{n} = OpConstant %u32 {n}" for n in constants]
    declarations += [f"%{name} = OpVariable %to_shared Workgroup" for name in shared]
    interface, declared = " ".join(f"%{name}" for name in shared), "\n".join(declarations)
    return whole_assembly(f"""OpCapability Shader
        OpCapability VulkanMemoryModel
        OpCapability VulkanMemoryModelDeviceScope
        OpMemoryModel Logical Vulkan
        OpEntryPoint GLCompute %main "main" %index %groups %memory {interface}
        OpExecutionMode %main LocalSize {SUBGROUPS * WIDTH} 1 1
        OpDecorate %index BuiltIn LocalInvocationIndex
        OpDecorate %groups BuiltIn WorkgroupId
        OpDecorate %memory DescriptorSet 0
        OpDecorate %memory Binding 0
        OpDecorate %array ArrayStride 4
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        %void = OpTypeVoid
        %action = OpTypeFunction %void
        %bool = OpTypeBool
        %u32 = OpTypeInt 32 0
        %triple = OpTypeVector %u32 3
        %array = OpTypeRuntimeArray %u32
        %block = OpTypeStruct %array
        %to_block = OpTypePointer StorageBuffer %block
        %to_element = OpTypePointer StorageBuffer %u32
        %to_shared = OpTypePointer Workgroup %u32
        %to_index = OpTypePointer Input %u32
        %to_groups = OpTypePointer Input %triple
        %memory = OpVariable %to_block StorageBuffer
        %index = OpVariable %to_index Input
        %groups = OpVariable %to_groups Input
        {declared}
        %main = OpFunction %void None %action
        %entry = OpLabel
        %me = OpLoad %u32 %index
        %xyz = OpLoad %triple %groups
        %group = OpCompositeExtract %u32 %xyz 0
        {code}
        OpReturn
        OpFunctionEnd""")


def outcomes(text):
    """Whether it races, under each schedule in which every atomic reads the value named."""
    lines = read(text)
    program, found = ir.from_spirv(module(lines), width=WIDTH), []
    for seed in range(50 * SEEDS):
        args, groups = {0: np.zeros(64, np.uint32)}, lines[-1].group + 1
        options = {"schedule": seed, "max_steps": 20_000, "same_value_writes": True}
        kinds = {each.kind for each in sim.check(program, args, groups, **options).findings}
        if "step-limit" not in kinds:
            found.append("data-race" in kinds)
        if len(found) == SEEDS:
            break
    return set(found)


@pytest.mark.parametrize("part", range(4))
def test_published_verdicts(part):
    texts = {path.stem: path.read_text() for path in oracles.shared("litmus").glob("*.test")}
    names = sorted(name for name in texts if verdict(texts[name]) is not None)
    assert len(names) == 64
    found = {name: outcomes(texts[name]) for name in names[part::4]}
    assert found == {name: {verdict(texts[name])} for name in found}
