"""The opcode table: arity, operand types, side effects and spelling of every operation.

In summaries, a, b and c are the sources in order.
"""

from __future__ import annotations

import enum
from collections.abc import Callable

import attrs

from ir.errors import BuildError
from ir.phrases import did_you_mean
from ir.types import ALL_TYPES, FLOAT_TYPES, INTEGER_TYPES, Type, f16, f32, i32, i64, u32, u64


class Role(enum.Enum):
    """What may stand in one operand position."""

    VALUE = "T"  # a value of the instruction's type, which is one of the opcode's `types`
    ANY = "any"  # a value of any type
    INTEGER = "int"  # a value of any integer type
    U32 = "u32"
    F32 = "f32"
    TEXEL = "texel"  # a u32 or an i32, taken as signed: a coordinate, an offset or a level
    U64 = "u64"
    OFFSET = "offset"  # a u32 count of bytes; into `MEMORY` or `BUFFERS`, a u64
    FLAG = "flag"
    ITEM = "item"  # a value of any type, or a flag
    COMPONENT = "component"  # an immediate: 0, 1 or 2
    CONSTANT = "constant"  # a u32 immediate
    MEMORY = "memory"  # a buffer, surface, shared array, private array or uniform
    BUFFER = "buffer"  # a buffer or a surface
    SURFACE = "surface"
    UNIFORM = "uniform"
    IMAGE = "image"
    SAMPLER = "sampler"
    FUNCTION = "function"
    MESSAGE = "message"
    FORMAT = "format"
    NAME = "name"  # quoted text: what the source calls something, for findings
    SPAN = "span"
    OPTIONAL_SPAN = "span?"  # a span or null


class Trait(enum.Flag):
    """A fact about an opcode that the validator and the passes go by."""

    NONE = 0
    COMMUTATIVE = enum.auto()
    MODIFIERS = enum.auto()  # VALUE and ANY sources take negate and absolute
    INVERTS = enum.auto()  # VALUE sources take negate, which means bitwise not
    SATURATES = enum.auto()
    SETS_FLAG = enum.auto()  # takes a conditional modifier
    SYSTEM_VALUE = enum.auto()
    READS_MEMORY = enum.auto()
    WRITES_MEMORY = enum.auto()
    ATOMIC = enum.auto()
    CROSS_LANE = enum.auto()  # the result depends on other lanes, and on which are enabled
    ORDERS = enum.auto()  # no memory access may move across it
    WHOLE_THREAD = enum.auto()  # runs at the dispatch width: no predicate, offset or NoMask
    DEBUGS = enum.auto()  # it speaks to the user in the simulator, and compiling removes it
    ANNOTATES = enum.auto()  # only `sim.check` reads it, so runs and compiling remove it
    IMAGE = enum.auto()  # its first source is an image or a sampler, and its second the element


_SIDE_EFFECTS = Trait.WRITES_MEMORY | Trait.ORDERS
_ACCESSES = Trait.READS_MEMORY | Trait.WRITES_MEMORY


@attrs.frozen(eq=False, repr=False)
class Opcode:
    """An operation, as the opcode table has it. There is one object for each name."""

    name: str
    results: tuple[Role, ...]
    sources: tuple[Role, ...]
    types: tuple[Type, ...]
    traits: Trait
    summary: str
    more_results: Role | None = None  # the role of operands past the fixed ones
    more_sources: Role | None = None
    most_extra: int | None = None  # how many such operands there may be; None for no limit

    def has(self, traits: Trait) -> bool:
        """Whether the opcode has any of these traits."""
        return bool(self.traits._value_ & traits._value_)

    @property
    def has_side_effects(self) -> bool:
        """Whether the opcode writes or orders memory, and so must stay with its result unused."""
        return self.has(_SIDE_EFFECTS)

    @property
    def is_access(self) -> bool:
        """Whether the opcode reads or writes the memory that its first source names."""
        return self.has(_ACCESSES) and not self.has(Trait.ORDERS)

    def result_role(self, position: int) -> Role | None:
        return self.results[position] if position < len(self.results) else self.more_results

    def source_role(self, position: int) -> Role | None:
        return self.sources[position] if position < len(self.sources) else self.more_sources

    def __repr__(self) -> str:
        return repr(self.name)

    def __reduce__(self) -> tuple[Callable[[str], Opcode], tuple[str]]:
        return opcode_named, (self.name,)


def opcode_named(name: str | Opcode) -> Opcode:
    """The table's row for a name."""
    if isinstance(name, Opcode):
        return name
    if name not in OPCODES:
        hint = did_you_mean(name, OPCODES) or "the IR reference lists them"
        raise BuildError(f"there is no opcode {name!r}; {hint}")
    return OPCODES[name]


OPCODES: dict[str, Opcode] = {}


def _row(
    name: str,
    signature: str,
    types: tuple[Type, ...],
    traits: Trait,
    summary: str,
    most_extra: int | None = None,
) -> Opcode:
    """Adds an opcode to the table.

    Its `signature` is `results = sources`, spelt as roles, and `...` marks one that may repeat.
    """
    fixed: list[tuple[Role, ...]] = []
    more: list[Role | None] = []
    for side in signature.split("="):
        words = side.split()
        repeats = bool(words) and words[-1].endswith("...")
        more.append(Role(words.pop().removesuffix("...")) if repeats else None)
        fixed.append(tuple(map(Role, words)))
    OPCODES[name] = Opcode(
        name, fixed[0], fixed[1], types, traits, summary, more[0], more[1], most_extra
    )
    return OPCODES[name]


_ALL, _INT, _FLOAT = ALL_TYPES, INTEGER_TYPES, FLOAT_TYPES
_SHORT_FLOAT, _DWORD = (f16, f32), (u32, i32, f32)
_ATOMIC_INT = (u32, i32, u64, i64)
_ATOMIC_ANY = (*_ATOMIC_INT, f32)

_NONE, _SWAPS, _TESTS = Trait.NONE, Trait.COMMUTATIVE, Trait.SETS_FLAG
_MATH = Trait.MODIFIERS | Trait.SATURATES
_ALU = _MATH | _TESTS
_LOGIC = Trait.INVERTS | _TESTS
_SYSTEM, _READS, _WRITES = Trait.SYSTEM_VALUE, Trait.READS_MEMORY, Trait.WRITES_MEMORY
_LOADS, _STORES = Trait.ATOMIC | _READS, Trait.ATOMIC | _WRITES
_UPDATES = _LOADS | _STORES
_SUBGROUP = Trait.CROSS_LANE | Trait.WHOLE_THREAD
_SYNC = Trait.ORDERS | Trait.WHOLE_THREAD

# fmt: off
GLOBAL_ID = _row("global_id", "u32 = component", (), _SYSTEM, "Position in the grid.")
LOCAL_ID = _row("local_id", "u32 = component", (), _SYSTEM, "Position in the workgroup.")
WORKGROUP_ID = _row("workgroup_id", "u32 = component", (), _SYSTEM, "The workgroup's position.")
NUM_WORKGROUPS = _row("num_workgroups", "u32 = component", (), _SYSTEM, "Workgroups in the grid.")
LOCAL_INDEX = _row("local_index", "u32 =", (), _SYSTEM, "The local id flattened, x fastest.")
SUBGROUP_ID = _row("subgroup_id", "u32 =", (), _SYSTEM, "The thread's number in its workgroup.")
SUBGROUP_LANE = _row("subgroup_lane", "u32 =", (), _SYSTEM, "The channel's number in its thread.")
SUBGROUP_SIZE = _row("subgroup_size", "u32 =", (), _SYSTEM, "The dispatch width.")
NUM_SUBGROUPS = _row("num_subgroups", "u32 =", (), _SYSTEM, "Threads in a workgroup.")

UNIFORM = _row("uniform", "T = uniform", _ALL, _NONE, "The uniform's first element.")
LOAD = _row("load", "T = memory offset", _ALL, _READS, "The value at byte b of a.")
STORE = _row("store", "= memory offset T", _ALL, _WRITES, "Writes c at byte b of a.")
INDEX = _row("index", "u32 = offset int u32 u32 name...", (), _NONE,
             "a + b * d if 0 <= b < c and that fits; else all ones, which is out of bounds.", 1)
ARRAY_LENGTH = _row("array_length", "u32 = buffer constant constant", (), _NONE,
                    "How many whole elements of c bytes fit in a from byte b on.")
BUFFER_LENGTH = _row("buffer_length", "u32 = u32 constant constant", (), _NONE,
                     "`array_length` of the buffer at position a; zero if there is none.")
BUFFER_ADDRESS = _row("buffer_address", "u64 = buffer", (), _NONE, "The address of a's first byte.")
SURFACE_READ = _row("surface_read", "T T... = surface offset", _DWORD, _READS,
                    "One to sixteen consecutive dwords from byte b of a.", 15)
SURFACE_WRITE = _row("surface_write", "= surface offset T T...", _DWORD, _WRITES,
                     "Writes one to four consecutive dwords at byte b of a.", 3)
SURFACE_MESSAGE = _row("surface_message", "span? = surface message span span? u32...", (),
                       _READS | _WRITES, "Sends message b, with payload c then d, to surface a.", 1)

MOV = _row("mov", "T = T", _ALL, _ALU, "a. View a as another type to reinterpret its bits.")
CONVERT = _row("convert", "T = any", _ALL, _ALU, "The value of a in the result's type.")
UNDEF = _row("undef", "item = name...", (), _NONE, "An unset value or flag; it reads as zero.", 1)
SELECT = _row("select", "T = flag T T", _ALL, _MATH, "b where a is true, c elsewhere.")
PARALLEL_COPY = _row("parallel_copy", "item... = item...", (), _NONE,
                     "Reads every source, then writes each to the result in the same position.")

ADD = _row("add", "T = T T", _ALL, _ALU | _SWAPS, "a + b.")
SUB = _row("sub", "T = T T", _ALL, _ALU, "a - b.")
MUL = _row("mul", "T = T T", _ALL, _ALU | _SWAPS, "a * b.")
MUL_HIGH = _row("mul_high", "T = T T", _INT, _SWAPS, "The upper half of the full product a * b.")
FMA = _row("fma", "T = T T T", _FLOAT, _ALU, "a * b + c, rounded once.")
MIN = _row("min", "T = T T", _ALL, _MATH, "a if a < b or b is NaN, else b.")
MAX = _row("max", "T = T T", _ALL, _MATH, "a if a >= b or b is NaN, else b.")

SHL = _row("shl", "T = T int", _INT, _TESTS, "a shifted left by b.")
SHR = _row("shr", "T = T int", _INT, _TESTS, "a, taken as unsigned, shifted right by b.")
ASR = _row("asr", "T = T int", _INT, _TESTS, "a, taken as signed, shifted right by b.")
AND = _row("and", "T = T T", _INT, _LOGIC | _SWAPS, "Bitwise and.")
OR = _row("or", "T = T T", _INT, _LOGIC | _SWAPS, "Bitwise or.")
XOR = _row("xor", "T = T T", _INT, _LOGIC | _SWAPS, "Bitwise exclusive or.")
NOT = _row("not", "T = T", _INT, _LOGIC, "Bitwise not.")
COUNT_ONES = _row("count_ones", "T = T", _INT, _NONE, "How many bits of a are set.")
LEADING_ZEROS = _row("leading_zeros", "T = T", _INT, _TESTS,
                     "Clear bits above the highest set one; the type's width for 0.")
TRAILING_ZEROS = _row("trailing_zeros", "T = T", _INT, _NONE,
                      "Clear bits below the lowest set one; the type's width for 0.")
REVERSE_BITS = _row("reverse_bits", "T = T", _INT, _NONE, "The bits of a in reverse order.")

CMP = _row("cmp", "any = T T", _ALL, Trait.MODIFIERS | _TESTS,
           "Compares a with b into the modifier's flag; the result is all ones or zero.")
FLAG_MOV = _row("flag_mov", "flag = flag", (), _NONE, "a.")
FLAG_NOT = _row("flag_not", "flag = flag", (), _NONE, "Not a.")
FLAG_AND = _row("flag_and", "flag = flag flag", (), _SWAPS, "a and b.")
FLAG_OR = _row("flag_or", "flag = flag flag", (), _SWAPS, "a or b.")
FLAG_XOR = _row("flag_xor", "flag = flag flag", (), _SWAPS, "a or b, but not both.")

QUOTIENT = _row("quotient", "T = T T", _INT, _NONE, "a / b, rounded toward zero.")
REMAINDER = _row("remainder", "T = T T", _INT, _NONE, "The remainder of a / b, with a's sign.")
DIV = _row("div", "T = T T", _FLOAT, _MATH, "a / b.")
RCP = _row("rcp", "T = T", _FLOAT, _MATH, "1 / a.")
SQRT = _row("sqrt", "T = T", _FLOAT, _MATH, "The square root of a.")
RSQRT = _row("rsqrt", "T = T", _FLOAT, _MATH, "1 / sqrt(a).")
EXP2 = _row("exp2", "T = T", _SHORT_FLOAT, _MATH, "2 to the power a.")
LOG2 = _row("log2", "T = T", _SHORT_FLOAT, _MATH, "The base-2 logarithm of a.")
POW = _row("pow", "T = T T", _SHORT_FLOAT, _MATH, "a to the power b, with C's special cases.")
SIN = _row("sin", "T = T", _SHORT_FLOAT, _MATH, "The sine of a radians.")
COS = _row("cos", "T = T", _SHORT_FLOAT, _MATH, "The cosine of a radians.")
FLOOR = _row("floor", "T = T", _FLOAT, _ALU, "a rounded down.")
CEIL = _row("ceil", "T = T", _FLOAT, _ALU, "a rounded up.")
TRUNC = _row("trunc", "T = T", _FLOAT, _ALU, "a rounded toward zero.")
ROUND_EVEN = _row("round_even", "T = T", _FLOAT, _ALU, "a rounded to nearest, ties to even.")
FRACT = _row("fract", "T = T", _FLOAT, _ALU, "a - floor(a).")

BARRIER = _row("barrier", "=", (), _SYNC,
               "Waits for every thread of the workgroup, and orders their memory accesses.")
SUBGROUP_BARRIER = _row("subgroup_barrier", "=", (), _SYNC,
                        "Orders the memory accesses of the thread's enabled lanes.")
FENCE = _row("fence", "=", (), _SYNC, "Makes earlier writes visible before later accesses.")

# The result of an atomic is the value that memory held before it.
ATOMIC_LOAD = _row("atomic_load", "T = memory offset", _ATOMIC_ANY, _LOADS, "Reads atomically.")
ATOMIC_STORE = _row("atomic_store", "= memory offset T", _ATOMIC_ANY, _STORES,
                    "Writes c atomically.")
ATOMIC_EXCHANGE = _row("atomic_exchange", "T = memory offset T", _ATOMIC_ANY, _UPDATES,
                       "Writes c; gives the old value.")
ATOMIC_COMPARE_EXCHANGE = _row("atomic_compare_exchange", "T = memory offset T T", _ATOMIC_INT,
                               _UPDATES, "Writes d if the old value is c; gives the old value.")
ATOMIC_UPDATES = {
    op: _row(f"atomic_{op.name}", "T = memory offset T",
             _ATOMIC_ANY if f32 in op.types else _ATOMIC_INT, _UPDATES,
             f"Writes `{op.name}` of the old value and c; gives the old value.")
    for op in (ADD, SUB, MIN, MAX, AND, OR, XOR)
}
ATOMICS = tuple(op for op in OPCODES.values() if op.has(Trait.ATOMIC))

# An image or a sampler is followed by its element. Coordinates are the axes, then the layer.
_IMAGE, _TEXEL = Trait.IMAGE, "image u32 texel texel texel"
_SAMPLED = "T T T T = image u32 sampler u32 f32 f32 f32 f32 texel texel texel"
IMAGE_READ = _row("image_read", f"T T T T = {_TEXEL} texel", _DWORD, _IMAGE | _READS,
                  "The texel at three coordinates, in a level.")
IMAGE_WRITE = _row("image_write", f"= {_TEXEL} texel T T T T", _DWORD, _IMAGE | _WRITES,
                   "Writes the texel at three coordinates, in a level.")
IMAGE_SAMPLE = _row("image_sample", f"{_SAMPLED} f32 f32...", _DWORD, _IMAGE | _READS,
                    "Samples at four coordinates, with three offsets and a level of detail.", 1)
IMAGE_SAMPLE_GRAD = _row("image_sample_grad", f"{_SAMPLED} {'f32 ' * 6} f32...", _DWORD,
                         _IMAGE | _READS, "The same, with two gradients for the level.", 1)
IMAGE_GATHER = _row("image_gather", f"{_SAMPLED} constant f32...", _DWORD, _IMAGE | _READS,
                    "One component of the four texels that a linear filter would read.", 1)
SAMPLING = (IMAGE_SAMPLE, IMAGE_SAMPLE_GRAD, IMAGE_GATHER)
IMAGE_SIZE = _row("image_size", "u32 u32 u32 u32 = image u32 texel", (), _IMAGE,
                  "Three sizes of a level, and the number of levels.")
IMAGE_PROPERTY = _row("image_property", "u32 = image u32 name", (), _IMAGE,
                      "OpenCL's number for property c of the image.")
SAMPLER_PROPERTY = _row("sampler_property", "u32 = sampler u32 name", (), _IMAGE,
                        "Property c of the sampler: OpenCL's bits, or those of an f32 level.")
IMAGE_ATOMICS = {
    op: _row(f"image_{op.name}", f"{'T' * len(op.results)} = {_TEXEL}{' T' * len(op.sources[2:])}",
             tuple(type for type in _DWORD if type in op.types), _IMAGE | op.traits,
             f"`{op.name}` on the texel at three coordinates.")
    for op in ATOMICS
}

VOTE_ANY = _row("vote_any", "flag = flag", (), _SUBGROUP, "Whether a holds in an enabled lane.")
VOTE_ALL = _row("vote_all", "flag = flag", (), _SUBGROUP, "Whether a holds in all enabled lanes.")
BALLOT = _row("ballot", "u32 = flag", (), _SUBGROUP, "Bit n is set if lane n is enabled and has a.")
SHUFFLE = _row("shuffle", "T = T u32", _ALL, _SUBGROUP,
               "a in lane b modulo the width; zero if that lane is not enabled.")
_COMBINERS = (ADD, MUL, MIN, MAX, AND, OR, XOR)
REDUCTIONS = {
    op: _row(f"reduce_{op.name}", "T = T constant", op.types, _SUBGROUP,
             f"`{op.name}` of a over the enabled lanes of each cluster of b; 0 is the thread.")
    for op in _COMBINERS
}
SCANS = {
    op: _row(f"scan_{op.name}", "T = T", op.types, _SUBGROUP,
             f"`{op.name}` of a over the enabled lanes up to and with this one.")
    for op in _COMBINERS
}
EXCLUSIVE_SCANS = {
    op: _row(f"exclusive_scan_{op.name}", "T = T", op.types, _SUBGROUP,
             f"`{op.name}` of a over the enabled lanes below this one.")
    for op in _COMBINERS
}

PRINT = _row("print", "= format item...", (), _SYNC | Trait.DEBUGS,
             "Prints a line for each enabled lane: a, filled with the other sources.")
ASSERT = _row("assert", "= flag format item...", (), _SYNC | Trait.DEBUGS,
              "Stops the run if a is false in an enabled lane, with b filled as a message.")

DOMAIN = _row("domain", "T = T name any...", _ALL, Trait.ANNOTATES,
              "a. For checks, it is undefined where the other sources lie outside domain b.")
FORGET = _row("forget", "item = item name...", (), Trait.ANNOTATES,
              "a. For checks, it is unset.", 1)
FORGET_ARRAY = _row("forget_array", "= memory", (), _SYNC | Trait.ANNOTATES,
                    "Changes nothing. For checks, private array a is unset again.")

CALL = _row("call", "item... = function item...", (), _SYNC | _READS | _WRITES,
            "Runs function a for the enabled lanes, which meet again after it.")
# fmt: on
