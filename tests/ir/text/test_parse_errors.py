"""Bad text gets an `ir.ParseError` with a place and advice, and never anything else."""

import random
import re
from pathlib import Path

import pytest

import ir

SAMPLE = Path(__file__).with_name("version1.gir")
HEAD = "gir 1\nkernel k\n"
CODE = HEAD + "entry:\n%value:f32 = undef\n"

# `^` marks the place that the error must name.
MISTAKES = [
    ("^", "start it with `gir 1`"),
    ("^kernel k", "the version line"),
    ("^saxpy.gir", "contents, not its name"),
    ("gir ^2\n?? anything", "version 2, and this gen9sim reads up to version 1; upgrade"),
    ("gir ^0", "versions start at 1"),
    ("gir 1^", "kernel name"),
    ("gir 1\nkernel ^width=8", "has no name"),
    ("gir 1\nkernel k ^widht=8", "did you mean `width`"),
    ("gir 1\nkernel k width=8 ^width=8", "twice"),
    ("gir 1\nkernel k workgroup_size=^(1, 2, 3, 4)", "give 1 to 3"),
    ("gir 1\nkernel k properties=(^call)", "did you mean `calls`"),
    ("gir 1\nkernel k ^register_count=999999999", "remove it"),
    ("gir 1\nkernel k register_count=1\nregister ^%1: u8", "past register_count"),
    ('gir 1\nkernel ^"open', "close it"),
    ('gir 1\nkernel ^"\\u{110000}"', "not an escape"),
    (HEAD + "^bufer @x", "did you mean `buffer`"),
    (HEAD + "buffer ^x", "as in @x"),
    (HEAD + "buffer @x: ^float", "one of u8"),
    (HEAD + "shared @x: f32^", "shared @x: f32[4]"),
    (HEAD + "buffer @x\n^device slices=2", "straight after"),
    (HEAD + "^%x = undef", "`entry:`"),
    (HEAD + "register %x: u8\nregister ^%x: u8", "declared already"),
    (HEAD + "function @f^(%x:u32)", "first block's parameters"),
    (HEAD + "function @f\n^return", "no block is open"),
    (CODE + "^buffer @x", "above the first block"),
    (CODE + "^uniform @x: f32", "above the first block"),
    (CODE + "end_thread\n^barrier", "has ended"),
    (CODE + "^next: end_thread", "end the line after the colon"),
    (CODE + "($0) ^jump entry", "use `branch`"),
    (CODE + "branch $0, entry^", "taken, otherwise"),
    (CODE + "branch ^!$0, a, b", "`~`"),
    (CODE + "branch ^$p, a, b", "not written yet"),
    (CODE + "jump entry(^4)", "`4:u32`"),
    (CODE + "\t%x = ^addd %value, 1", "did you mean `add`"),
    (CODE + "%x = ^add.sta %value, 1", "did you mean `sat`"),
    (CODE + "%x = add ^%valeu, 1", "did you mean `%value`"),
    (CODE + "%x = add ^%7, 1", "register %7: u32"),
    (CODE + "%x = add %value ^1", "comma"),
    (CODE + "%x = add %value,^ // more", "an operand"),
    (CODE + "^%x = load @b, 0", "`%x:u32`"),
    (CODE + "^%x = cmp.lt %value, 1", "as in $flag"),
    (CODE + "^cmp.lt %value, 1", "$flag = cmp.lt"),
    (CODE + "%x.1:u8 = undef\n^%y.1:u8 = undef", "register 1 is `%x.1`"),
    (CODE + "%x = mul %value, ^0x10", "`0x10:f32`"),
    (CODE + "%x = mov ^256:u8", "0 to 255"),
    (CODE + "%x = mov ^-1:u32", "bits in hex"),
    (CODE + "%x = mov ^0x100:u8", "wider type"),
    (CODE + "%x = mov ^1.5:u32", "float type"),
    (CODE + "%x = mov ^1e39:f32", "too large for f32"),
    (CODE + "%x = mov ^1.0f:f32", "not a number"),
    (CODE + "%x = mov r2^", "register's type"),
    (CODE + "%x = mov r2^<8;8>:u8", "<8;8,1>"),
    (CODE + "%x = mov (8|^8) %value", "starts with M"),
    (CODE + "store ^surface()", "`index` is missing"),
    (CODE + "store message(read, ^16)", "name=value"),
    (CODE + "^%999999999:u32 = undef", "number registers from 0"),
    (CODE + "^$999999999 = undef", "number flags from 0"),
]


@pytest.mark.parametrize(
    ("marked", "advice"), MISTAKES, ids=[m.split("\n")[-1] for m, _ in MISTAKES]
)
def test_an_error_says_where_and_how_to_mend(marked, advice):
    before = marked[: marked.index("^")].split("\n")
    with pytest.raises(ir.ParseError) as caught:
        ir.parse(marked.replace("^", ""), file="k.gir")
    assert caught.value.location == ir.Location("k.gir", len(before), len(before[-1]) + 1)
    assert advice in caught.value.message


def test_other_encodings():
    with pytest.raises(ir.ParseError, match=r"<text>:2:7: byte 0xe9 .* save the text as UTF-8"):
        ir.parse("gir 1\r\n// café".encode("latin-1"))
    for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
        with pytest.raises(ir.ParseError, match="save the text as UTF-8"):
            ir.parse(HEAD.encode(encoding))


def test_a_path_is_not_text():
    with pytest.raises(ir.ParseError, match="read_bytes"):
        ir.parse(SAMPLE)


@pytest.mark.parametrize(
    "filler", ["9", "(", "span(", '"\\', "<1", "-", "|", "%", "x.", "1e+", "\0"]
)
@pytest.mark.parametrize("start", ["gir ", CODE, CODE + "mov ", CODE + "mov %", CODE + "mov r"])
def test_very_long_lines_get_short_errors(start, filler):
    with pytest.raises(ir.ParseError) as caught:
        ir.parse(start + filler * 20_000)
    assert len(str(caught.value)) < 250


def test_no_default_is_derived_from_a_giant_number():
    giant = "0x" + "f" * 1000
    for text in [
        f"gir 1\nkernel k width={giant}\nentry:\n%0:u8 = undef",
        f"{HEAD}buffer @a binding={giant}\nbuffer @b",
        f"{HEAD}uniform @a: u8[{giant}]\nuniform @b: u8",
    ]:
        with pytest.raises(ir.ParseError, match=r"`(size|binding|offset)="):
            ir.parse(text)


def test_mutated_text_parses_exactly_or_is_refused():
    pieces = re.findall(r"\w+|\s+|.", SAMPLE.read_text())
    spares = [*pieces, "9" * 5000, "0x" + "f" * 5000, "999999999", "-1", "\0", "²", "٣", "\udc80"]
    generator, parsed = random.Random(1), 0
    for _ in range(2000):
        mutant = list(pieces)
        for _ in range(generator.randint(1, 2)):
            at = generator.randrange(len(mutant))
            mutant[at : at + generator.randint(0, 2)] = generator.sample(
                spares, generator.randint(0, 2)
            )
        text = "".join(mutant)
        try:
            program = ir.parse(text)
        except ir.ParseError as error:
            line = text.split("\n")[error.location.line - 1]
            assert 1 <= error.location.column <= len(line) + 1
        else:
            parsed += 1
            assert ir.parse(str(program)) == program
    assert 200 < parsed < 1800
