import array
import re
import subprocess
import tracemalloc

import pytest

import ir
from ir.spirv.grammar import OPCODES_BY_NAME, id_positions
from ir.spirv.module import MAX_MODULE_BYTES, Inst, read_module, read_string
from tests import oracles
from tests.fuzz.spirv import SHADERS, byte_swapped, compiled

VOID = [2 << 16 | 19, 1]
NAME = [4 << 16 | 5, 1, 0xA9C36261, 0]


def module(*words, version=0x10300, bound=10):
    return array.array("I", [0x07230203, version, 0, bound, 0, *words]).tobytes()


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, byte_swapped])
def test_reading(form):
    read = read_module(form(module(*NAME, *VOID, 1 << 16 | 999)))
    assert read.version == (1, 3)
    assert read.instructions == [
        Inst("Name", 0, 0, (1, 0xA9C36261, 0), 5),
        Inst("TypeVoid", 0, 1, (), 9),
        Inst("Unknown999", 0, 0, (), 11),
    ]
    assert read.definitions == {1: read.instructions[1]}
    assert read_string(read.instructions[0].operands, 1) == ("abé", 3)


def test_errors_name_the_file(tmp_path):
    path = tmp_path / "a.spv"
    path.write_bytes(module(*VOID))
    read = read_module(path)
    assert str(read.error(read.instructions[0], "no")) == f"{path}+0x14: word 5: OpTypeVoid: no"


@pytest.mark.parametrize(
    ("data", "word", "message"),
    [
        (b"", 0, "truncated"),
        (b"#version 450\n", 0, "not a SPIR-V binary"),
        (module()[:16], 4, "inside its header"),
        (module(*VOID)[:-1], 6, "inside a word"),
        (module(*VOID)[:-4], 5, "takes 2 words, but 1"),
        (module(version=0x10700), 1, "1.0 to 1.6"),
        (module(19), 5, "word count of 0"),
        (module(*VOID, bound=1), 5, "id 1"),
        (module(2 << 16 | 19, 0), 5, "id 0"),
        (module(*VOID, *VOID), 7, "word 5 defined already"),
        (module(1 << 16 | 19), 5, "too few"),
        (module(3 << 16 | 21, 1, 32), 5, "too few"),
        (module(3 << 16 | 19, 1, 0), 5, "too many"),
        (module(4 << 16 | 62, 1, 2, 2), 5, "too few"),
        (module(3 << 16 | 71, 1, 33), 5, "gives Binding 0 operands"),
        (module(4 << 16 | 71, 1, 2, 0), 5, "gives Block 1 operands"),
        (module(3 << 16 | 71, 1, 99), 5, "no decoration"),
        (module(3 << 16 | 14, 4, 1), 5, "no addressing model"),
        (module(4 << 16 | 21, 1, 32, 2), 5, "signedness"),
        (module(5 << 16 | 250, 1, 2, 3, 4), 5, "branch weights"),
        (module(4 << 16 | 16, 1, 17, 8), 5, "gives LocalSize 1 operands"),
        (module(3 << 16 | 5, 1, 0x61616161), 5, "no terminating zero"),
        (module(4 << 16 | 52, 1, 2, 52), 5, "specialization constant"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(data, word, message):
    with pytest.raises(ir.ParseError, match=f"word {word}: .*{message}") as caught:
        read_module(data)
    assert caught.value.location.byte_offset == 4 * word


@pytest.mark.parametrize("source", ["missing.spv", ".", "a\0b", "#version 450\n", None, 3])
def test_what_is_no_module(source):
    with pytest.raises(ir.Error, match=r"cannot read|bytes or a path"):
        read_module(source)


def test_size_limit(tmp_path):
    data = module().ljust(MAX_MODULE_BYTES + 4, b"\0")
    (tmp_path / "big.spv").write_bytes(data)
    for source in (data, tmp_path / "big.spv"):
        with pytest.raises(ir.ParseError, match="limit of 16 MiB"):
            read_module(source)


def test_instruction_limit():
    with pytest.raises(ir.ParseError, match=r"word 1000005: .*limit of 1,000,000"):
        read_module(module(*[1 << 16] * 1_000_001))


def test_a_huge_bound_allocates_nothing():
    shader, linkage, memory_model = [2 << 16 | 17, 1], [2 << 16 | 17, 5], [3 << 16 | 14, 0, 1]
    data = module(*shader, *linkage, *memory_model, 2 << 16 | 19, 2**32 - 2, bound=2**32 - 1)
    tracemalloc.start()
    try:
        ir.validate_spirv(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", SHADERS[::6], ids=lambda path: path.stem)
def test_names_and_ids_are_those_of_spirv_dis(path):
    oracles.program("glslang")
    data = compiled(path)
    command = [oracles.program("spirv-dis"), "--raw-id", "--no-header", "-"]
    lines = subprocess.check_output(command, input=data).decode().splitlines()
    for inst, line in zip(read_module(data).instructions, lines, strict=True):
        positions = id_positions(OPCODES_BY_NAME[inst.name], inst.operands)
        ids = [inst.result_id, inst.type_id, *(inst.operands[at] for at in positions)]
        assert re.search(r"Op(\w+)", line)[1] == inst.name
        assert list(map(int, re.findall(r"%(\d+)", line))) == list(filter(None, ids))
