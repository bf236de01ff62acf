"""A program and its allocation, written as one listing.

`%x@r5` is `%x` before and `r5` after, a u32 unless a type follows; `$p@f0.1` is the same for a
flag. A line that starts with `+` is there only after, and so are `fill r5, 64` and `spill r5, 64`,
which may name a header third. One that starts with `-` is there only before.
"""

import re

import ir
from gen9.compiler.checker import check_allocation, check_flag_allocation

_REGISTER = re.compile(r"(%\w+(?:\+\d+)?)@(r[\d.+]+)(<[\d;,]+>)?(:\w+)?")
_FLAG = re.compile(r"(\$\w+)@(f\d\.\d)")
_SPILL_CODE = re.compile(r"(fill|spill) (r\d+), (\d+)(?:, (r\d+))?")
_SCRATCH = "private @scratch: u32[65536] per_thread=true"


def _message(match):
    kind, register, offset, header = match.groups()
    data = f"span({register}:u32, 1)"
    response, data = (data, "null") if kind == "fill" else ("null", data)
    return (
        f"(W) {response} = surface_message (8) surface(255), "
        f"message({kind}, header=true, offset={offset}), span({header or 'r0'}:u32, 1), {data}"
    )


def programs(text, width=8):
    old, new = [
        [f"gir 1\nkernel k workgroup_size={width} width={width}", "buffer @out: u32"] for _ in "ab"
    ]
    new[-1] += "\n" + _SCRATCH if "private" not in text else ""
    for line in map(str.strip, text.strip().splitlines()):
        added = line.startswith("+") or _SPILL_CODE.match(line)
        if not added:
            old.append(
                _FLAG.sub(r"\1", _REGISTER.sub(lambda m: _spelt(m, 1), line.removeprefix("-")))
            )
        if not line.startswith("-"):
            line = _SPILL_CODE.sub(_message, line.removeprefix("+"))
            new.append(_FLAG.sub(r"\2", _REGISTER.sub(lambda m: _spelt(m, 2), line)))
    pair = ir.parse("\n".join(old), file="before.gir"), ir.parse("\n".join(new), file="after.gir")
    for program in pair:
        ir.validate(program)
    return pair


def _spelt(match, side):
    return f"{match[side]}{match[3] or ''}{match[4] or ':u32'}"


def diagnostics(text, width=8):
    before, after = programs(text, width)
    try:
        (check_flag_allocation if before.flag_count else check_allocation)(before, after)
    except ir.ValidationError as error:
        return error.diagnostics
    return ()


def codes(text, width=8):
    return [diagnostic.code for diagnostic in diagnostics(text, width)]


def assert_tells_apart(text, sound, unsound, code="WrongValue", width=8):
    """Each of the two stands for every `?` of the text."""
    assert codes(text.replace("?", sound), width) == []
    assert set(codes(text.replace("?", unsound), width)) == {code}
