from pathlib import Path

import pytest

import ir
from ir.spirv.module import read_module, read_string
from sim.tools.shader_tools import assemble, compile_glsl, read_assembly
from tests import oracles
from tests.ir.spirv.assembly import module

GLSL = "#version 450\nvoid f() {}\nvoid main() { f(); }\n"
INCLUDING = """#version 450
#extension GL_GOOGLE_include_directive : require
#include "part.h"
void main() { f(); }
"""


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    for name in ("glslang", "spirv-as", "spirv-opt"):
        oracles.program(name)
    monkeypatch.chdir(tmp_path)


def named(data, name):
    return [inst for inst in read_module(data).instructions if inst.name == name]


@pytest.mark.parametrize(
    ("target_env", "version"), [(None, (1, 6)), ("spv1.4", (1, 4)), ("vulkan1.1", (1, 3))]
)
def test_target_env(target_env, version):
    assert read_module(compile_glsl(GLSL, target_env=target_env)).version == version
    assert read_module(assemble(module(), target_env=target_env)).version == version


def test_an_unknown_target_env():
    with pytest.raises(ir.Error, match=r"choose one of vulkan1\.0"):
        assemble(module(), target_env="vulkan")


def test_lines_name_the_users_text():
    data = compile_glsl("\ufeff" + GLSL, name="my shaders/é.amber")
    (string,) = named(data, "String")
    assert read_string(string.operands, 0)[0] == "my shaders/é.amber"
    assert {line.operands[0] for line in named(data, "Line")} == {string.result_id}


def test_optimize():
    assert named(compile_glsl(GLSL), "FunctionCall")
    assert not named(compile_glsl(GLSL, optimize=True), "FunctionCall")


def test_includes_are_found_beside_the_file_and_take_the_blame():
    Path("-a b").mkdir()
    Path("-a b/main.comp").write_text(INCLUDING, encoding="utf-8-sig", newline="\r\n")
    Path("-a b/part.h").write_text("void f() {}\n")
    ir.validate_spirv(compile_glsl(Path("-a b/main.comp")))
    Path("-a b/part.h").write_text("void f() {\n  x = 1;\n}\n")
    with pytest.raises(ir.ParseError, match="'x' : undeclared") as caught:
        compile_glsl(Path("-a b/main.comp"))
    assert (Path(caught.value.location.file), caught.value.location.line) == (
        Path("-a b/part.h"),
        2,
    )


def test_errors_in_text():
    with pytest.raises(ir.ParseError, match=r"^a\.comp:3: 'g'"):
        compile_glsl(GLSL.replace("f();", "g();"), name="a.comp")
    with pytest.raises(ir.ParseError, match=r"^a\.spvasm:2:3: .*OpFoo"):
        assemble("OpCapability Shader\n  OpFoo", name="a.spvasm")


@pytest.mark.parametrize("tool", [compile_glsl, assemble])
def test_unreadable_files(tool):
    with pytest.raises(ir.Error, match="cannot read 'missing'"):
        tool(Path("missing"))
    Path("wide").write_text(GLSL, encoding="utf-16")
    with pytest.raises(ir.ParseError, match=r"^wide: .*UTF-8"):
        tool(Path("wide"))


@pytest.mark.parametrize(
    ("tool", "package"), [(compile_glsl, "glslang"), (assemble, "spirv-tools")]
)
def test_a_missing_tool(tool, package, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ir.Error, match=f"apt install {package}"):
        tool(GLSL)


def test_assembly_is_located_by_line():
    text = module("; OpNop\nOpBranch %nowhere", notes='OpName %one "a \\" OpNop\n;"')
    with pytest.raises(ir.ValidationError) as caught:
        ir.validate_spirv(read_assembly(text, name="a.spvasm"))
    line = text.split("\n").index("OpBranch %nowhere") + 1
    assert caught.value.diagnostics[0].location == ir.Location("a.spvasm", line)
