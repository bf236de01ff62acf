"""Out-of-line routines for accesses with no useful shape.

Each is defined once in a module, which keeps kernels quick to compile. All take the memory's base
and size, a byte pitch from one lane's memory to the next, the enabled lanes as bits, the stage, and
what to report if a lane is out of bounds. The stage holds the lanes' offsets, then their data
(results replace it), then a second operand.
"""

from __future__ import annotations

from ir.types import Type, u32
from sim.llvm.alu import emit_alu
from sim.llvm.text import Module, constant, element_type, vector_type
from sim.native.vectors import CHUNK, Code

STAGE_DATA = 128
STAGE_SECOND = STAGE_DATA + 256
STAGE_BYTES = STAGE_SECOND + 256

_PARAMETERS = (
    "ptr %base, i64 %size, i64 %pitch, i32 %lanes, ptr noalias %stage, ptr %note, i64 %who"
)


class Helpers:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.definitions: dict[str, str] = {}

    def get(self, name: str, type: Type, contended: bool = False) -> str:
        """The routine for a lane-code memory op. `contended`: other workers use the memory too."""
        if name in ("load", "store"):
            type = type.unsigned
        symbol = f"@{name}.{type}" + ".contended" * contended
        if symbol not in self.definitions:
            code = Code(self._module)
            code.start("entry")
            code.do(f"%data = getelementptr i8, ptr %stage, i64 {STAGE_DATA}")
            code.do(f"%last = sub i64 %size, {type.size}")
            if name == "load":
                _gather(code, type)
            else:
                if name == "store":
                    _store_runs(code, type)
                _each_lane(code, name, type, contended)
            body = "\n".join(code.lines)
            header = f"define internal fastcc void {symbol}({_PARAMETERS}) noinline nounwind"
            self.definitions[symbol] = f"{header} {{\n{body}\n}}"
        return symbol


def _is_run(code: Code, place: str, offsets: str, stride: int, size: int) -> tuple[str, str]:
    """Whether a chunk's offsets step by `stride` and all fit; and the first of them."""
    dwords, head = vector_type(u32, CHUNK), code.emit(f"load i32, ptr {place}")
    steps = constant(u32, CHUNK, tuple(i * stride for i in range(CHUNK)))
    wanted = code.emit(f"add {dwords} {code.splat(head, u32, CHUNK)}, {steps}")
    same = code.all(code.mask(code.emit(f"icmp eq {dwords} {offsets}, {wanted}"), CHUNK))
    head, unpitched = code.emit(f"zext i32 {head} to i64"), code.emit("icmp eq i64 %pitch, 0")
    last = code.emit(f"sub i64 %size, {(CHUNK - 1) * stride + size}")
    last = code.emit(f"select i1 {unpitched}, i64 {last}, i64 -1")
    return code.emit(f"and i1 {same}, {code.emit(f'icmp sle i64 {head}, {last}')}"), head


def _store_runs(code: Code, type: Type) -> None:
    """Stores leading chunks whole, while they are full and consecutive."""
    full, vector = (1 << CHUNK) - 1, vector_type(type, CHUNK)
    code.jump("chunk")
    code.start("chunk")
    code.do("%first = phi i64 [0, %entry], [%after, %run]")
    code.do("%pending = phi i32 [%lanes, %entry], [%unstored, %run]")
    shift = code.emit("trunc i64 %first to i32")
    bits = code.emit(f"shl i32 {full}, {shift}")
    code.do(f"%unstored = xor i32 %pending, {bits}")
    code.branch(
        code.emit(f"icmp eq i32 {code.emit(f'and i32 %pending, {bits}')}, {bits}"), "full", "each"
    )
    code.start("full")
    place = code.emit("getelementptr i32, ptr %stage, i64 %first")
    offsets = code.emit(f"load {vector_type(u32, CHUNK)}, ptr {place}, align 4")
    is_run, head = _is_run(code, place, offsets, type.size, type.size)
    code.branch(is_run, "run", "each")
    code.start("run")
    data = code.emit(f"getelementptr {element_type(type)}, ptr %data, i64 %first")
    data = code.emit(f"load {vector}, ptr {data}, align 1")
    code.do(f"store {vector} {data}, ptr {code.at('%base', head)}, align 1")
    code.do(f"%after = add i64 %first, {CHUNK}")
    code.branch(code.emit("icmp eq i32 %unstored, 0"), "done", "chunk")
    code.start("each")


def _gather(code: Code, type: Type) -> None:
    """A chunk at a time, since chunks are often consecutive where whole threads are not."""
    element, vector, dwords = element_type(type), vector_type(type, CHUNK), vector_type(u32, CHUNK)
    truths = f"<{CHUNK} x i1>"
    code.do("%any_fits = icmp sge i64 %last, 0")
    # Idle lanes read offset 0, of the stage if the memory has no such element.
    code.do("%safe = select i1 %any_fits, ptr %base, ptr %stage")
    code.do("%step = select i1 %any_fits, i64 %pitch, i64 0")
    past = code.emit("add i64 %last, 1")
    past = code.emit(f"select i1 %any_fits, i64 {past}, i64 0")
    past = code.splat(code.emit(f"trunc i64 {past} to i32"), u32, CHUNK)
    code.branch(code.emit("icmp eq i32 %lanes, 0"), "done", "chunk")

    code.start("chunk")
    code.do("%first = phi i64 [0, %entry], [%next, %join]")
    code.do("%left = phi i32 [%lanes, %entry], [%rest, %join]")
    place = code.emit("getelementptr i32, ptr %stage, i64 %first")
    code.do(f"%offsets = load {dwords}, ptr {place}, align 4")
    is_run, head = _is_run(code, place, "%offsets", type.size, type.size)
    code.branch(is_run, "run", "no_run")
    code.start("run")
    whole = code.emit(f"load {vector}, ptr {code.at('%base', head)}, align 1")
    code.jump("join")

    code.start("no_run")
    is_same, head = _is_run(code, place, "%offsets", 0, type.size)
    code.branch(is_same, "same", "scattered")
    code.start("same")
    one = code.splat(
        code.emit(f"load {element}, ptr {code.at('%base', head)}, align 1"), type, CHUNK
    )
    code.jump("join")

    code.start("scattered")
    inside = code.emit(f"icmp ult {dwords} %offsets, {past}")
    chosen = code.emit(f"select {truths} {inside}, {dwords} %offsets, {dwords} zeroinitializer")
    code.do(f"store {dwords} {chosen}, ptr {place}, align 4")
    memory, gathered = code.at("%safe", code.emit("mul i64 %first, %step")), "poison"
    for lane in range(CHUNK):
        # Volatile, or LLVM would extract the offsets from the vector, which is slower.
        offset = code.emit(f"load volatile i32, ptr {code.at(place, 4 * lane)}")
        address = code.at(memory, code.emit(f"zext i32 {offset} to i64"))
        value = code.emit(f"load {element}, ptr {address}, align 1")
        gathered = code.emit(f"insertelement {vector} {gathered}, {element} {value}, i32 {lane}")
        memory = code.at(memory, "%step")
    gathered = code.emit(f"select {truths} {inside}, {vector} {gathered}, {vector} zeroinitializer")
    outside = code.emit(f"xor i32 {code.bits(code.mask(inside, CHUNK))}, {(1 << CHUNK) - 1}")
    faulty = code.emit(f"and i32 {outside}, %left")
    code.branch(code.emit(f"icmp eq i32 {faulty}, 0"), "join", "fault", likely=True)

    code.start("fault")
    code.do("store i64 %who, ptr %note")
    code.jump("join")

    code.start("join")
    result = code.emit(
        f"phi {vector} [{whole}, %run], [{one}, %same], "
        f"[{gathered}, %scattered], [{gathered}, %fault]"
    )
    target = code.emit(f"getelementptr {element}, ptr %data, i64 %first")
    code.do(f"store {vector} {result}, ptr {target}, align 1")
    code.do(f"%next = add i64 %first, {CHUNK}")
    code.do(f"%rest = lshr i32 %left, {CHUNK}")
    code.branch(code.emit("icmp eq i32 %rest, 0"), "done", "chunk")
    code.start("done")
    code.do("ret void")


def _each_lane(code: Code, name: str, type: Type, contended: bool) -> None:
    """A store or an atomic, for each enabled lane from the lowest up."""
    element = element_type(type)
    lanes, before = "%pending" if name == "store" else "%lanes", code.label
    code.branch(code.emit(f"icmp eq i32 {lanes}, 0"), "done", "lane")
    code.start("lane")
    code.do(f"%left = phi i32 [{lanes}, %{before}], [%rest, %next]")
    lane = code.call("i32", "llvm.cttz.i32", "i32 %left", "i1 true")
    code.do(f"%index = zext i32 {lane} to i64")
    offset = code.emit(f"load i32, ptr {code.emit('getelementptr i32, ptr %stage, i64 %index')}")
    offset = code.emit(f"zext i32 {offset} to i64")
    code.do(f"%slot = getelementptr {element}, ptr %data, i64 %index")
    fits = code.emit(f"icmp sle i64 {offset}, %last")
    if name != "store":
        aligned = code.emit(f"icmp eq i64 {code.emit(f'and i64 {offset}, {type.size - 1}')}, 0")
        fits = code.emit(f"and i1 {fits}, {aligned}")
    code.unless(fits, "fault")
    operand = code.emit(f"load {element}, ptr %slot")
    if name == "store":
        address = code.at(code.at("%base", code.emit("mul i64 %index, %pitch")), offset)
        code.do(f"store {element} {operand}, ptr {address}, align 1")
    else:
        update = _host_atomic if contended else _plain_atomic
        old = update(code, name.removeprefix("atomic_"), type, code.at("%base", offset), operand)
        code.do(f"store {element} {old}, ptr %slot")
    code.jump("next")

    code.start("fault")
    code.do("store i64 %who, ptr %note")
    code.do(f"store {element} {constant(type, 0, 0)}, ptr %slot")
    code.jump("next")
    code.start("next")
    code.do(f"%rest = and i32 %left, {code.emit('sub i32 %left, 1')}")
    code.branch(code.emit("icmp eq i32 %rest, 0"), "done", "lane")
    code.start("done")
    code.do("ret void")


def _host_atomic(code: Code, name: str, type: Type, address: str, operand: str) -> str:
    """Only updates that commute are ever contended; the others make workgroups run in order."""
    sign = "u" if name in ("min", "max") and not type.is_signed else ""
    return code.emit(f"atomicrmw {sign}{name} ptr {address}, i{type.bits} {operand} monotonic")


def _plain_atomic(code: Code, name: str, type: Type, address: str, operand: str) -> str:
    element = element_type(type)
    old = code.emit(f"load {element}, ptr {address}, align 1")
    if name == "load":
        return old
    if name == "compare_exchange":
        second = code.emit(f"load {element}, ptr {code.at('%slot', STAGE_SECOND - STAGE_DATA)}")
        equal = code.emit(f"icmp eq {element} {old}, {operand}")
        new = code.emit(f"select i1 {equal}, {element} {second}, {element} {old}")
    elif name in ("store", "exchange"):
        new = operand
    else:
        new = emit_alu(code, name, type, (type, type), 0, (old, operand))
    code.do(f"store {element} {new}, ptr {address}, align 1")
    return old
