"""Small scripts, and a way to run them from text."""

from pathlib import Path

from sim.conformance.amber.execution import Setting
from sim.conformance.amber.results import Status
from sim.conformance.amber.suite import read_script, run_script
from tests import oracles

INTERPRETER = (Setting(8, "interpreter"),)

GLSL = """\
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() { data[gl_GlobalInvocationID.x] += 10; }
"""

ADD_TEN = f"""\
#!amber
SHADER compute add GLSL
{GLSL}END
BUFFER data DATA_TYPE uint32 DATA 1 2 3 4 END
PIPELINE compute p
  ATTACH add
  BIND BUFFER data AS storage DESCRIPTOR_SET 0 BINDING 0
END
RUN p 4 1 1
EXPECT data IDX 0 EQ 11 12 13 14
"""

VK_ADD_TEN = f"""\
[compute shader]
{GLSL}
[test]
ssbo 0 subdata uint 0 1 2 3 4
compute 4 1 1
probe ssbo uint 0 0 == 11 12 13 14
"""


def need_tools():
    for tool in ("glslang", "spirv-as", "spirv-opt"):
        oracles.program(tool)


def saved(text, name="test.amber"):
    """The tests of this folder run in an empty one."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def run(text, settings=INTERPRETER):
    if "SHADER" in text or " shader" in text:
        need_tools()
    return run_script(saved(text), settings)


def passes(text, settings=INTERPRETER):
    result = run(text, settings)
    assert result.status is Status.passed, result.explanation()
    return result


def stops(text, at, message, status=Status.failed, settings=INTERPRETER):
    """Checks that a script stops at the last line that holds `at`."""
    (problem,) = run(text, settings).problems
    assert problem.status is status, problem
    assert message in problem.message
    assert problem.line == text[: text.rindex(at)].count("\n") + 1, problem


def contents(declarations):
    """The first bytes of the buffer named b."""
    script = read_script(saved(f"#!amber\n{declarations}\nEXPECT b IDX 0 EQ 0\n"))
    return script.commands[0].buffer.contents
