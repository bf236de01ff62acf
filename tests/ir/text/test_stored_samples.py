"""Between them, the stored .gir files have every record, field and name of the text form."""

import enum
import typing
from pathlib import Path

import attrs

import ir
from ir.text.schema import fields_of

HERE = Path(__file__).parent
SAMPLES = sorted(HERE.parents[1].rglob("version1*.gir"))


def possible(hint, seen):
    """What a value of this type can hold: each class, field that has a default, and enum member."""
    for argument in typing.get_args(hint):
        yield from possible(argument, seen)
    if not isinstance(hint, type) or hint in seen:
        return
    seen.add(hint)
    if issubclass(hint, enum.Enum):
        yield from hint
    elif attrs.has(hint) and hint.__name__ != "Opcode":  # tests/surface pins the opcodes
        yield hint
        for field in fields_of(hint).values():
            yield from [(hint, field.name)] * (field.default is not attrs.NOTHING)
            yield from possible(field.hint, seen)


def present(value):
    if isinstance(value, tuple | enum.Flag):
        for item in value:
            yield from [item] if isinstance(item, enum.Flag) else present(item)
    elif isinstance(value, enum.Enum):
        yield value
    elif attrs.has(cls := type(value)):
        yield cls
        for field in fields_of(cls).values():
            yield from [(cls, field.name)] * (getattr(value, field.name) != field.default)
            yield from present(getattr(value, field.name))


def shared(features):
    """Every kind of register spells its offset, region and modifiers in one way."""
    registers = (ir.VReg, ir.Grf, ir.Arf, ir.Indirect)
    return {f[1] if isinstance(f, tuple) and f[0] in registers else f for f in features}


def test_they_cover_the_format():
    programs = [ir.parse(path.read_bytes()) for path in SAMPLES]
    missing = shared(possible(ir.Program, set())) - shared(present(tuple(programs)))
    assert not missing, "add a new version1_*.gir that has these; never edit an old one"
    assert all(ir.parse(str(program)) == program for program in programs)


def test_the_sample_of_names():
    program = ir.parse((HERE / "version1_names.gir").read_bytes())
    assert (program.properties, program.device.generation) == (~ir.Property.NONE, 11)
    first, second, *messages = program.instructions()
    assert [*first.results, *first.sources, *second.results, *second.sources] == [
        ir.Arf(ir.ArfName.acc1, ir.f16),
        ir.Arf(ir.ArfName.ce0, ir.u32),
        ir.Arf(ir.ArfName.a0, ir.u16, offset=2),
        ir.Arf(ir.ArfName.f1, ir.u32),
    ]
    assert first.modifier == ir.ConditionalModifier("le", ir.PhysicalFlag(0))
    assert [(each.sources[1].kind.name, each.sources[1].type) for each in messages] == [
        ("read", ir.u32),
        ("write", ir.u32),
        ("byte_read", ir.u8),
        ("byte_write", ir.u16),
    ]
