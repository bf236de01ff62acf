"""Finds the public Python names, their members and their signatures."""

import ast
import enum
import functools
import inspect
import itertools
import sys
import textwrap
from typing import NamedTuple

import attrs

import gen9
import ir
import sim
from gen9.graph import compiled
from gen9.machine import instruction as machine
from gen9.timing import Estimate, Resources
from ir import declarations, images, instruction, ordering
from ir.build.kernel.arrays import Array
from ir.build.kernel.functions import KernelFunction
from ir.build.kernel.images import KernelImage, KernelSampler
from ir.build.kernel.values import Value, Variable
from ir.graph import model
from ir.graph.expressions import ArrayValue, TensorValue
from ir.opcodes import Opcode
from sim.tools.debugger import results
from sim.tools.tuning.report import TuningReport, TuningRow
from sim.tools.widths.sampling import Sample

PACKAGES = (ir, gen9, sim, sim.testing)

# Classes that users meet but never name, each with the place where they do.
GIVEN = {
    "k.global_id()": Value,
    "k.var()": Variable,
    "k.buffer()": Array,
    "k.image()": KernelImage,
    "k.sampler()": KernelSampler,
    "k.function()": KernelFunction,
    "program.buffers[n]": declarations.Buffer,
    "program.uniforms[n]": declarations.Uniform,
    "program.shared_arrays[n]": declarations.SharedArray,
    "program.private_arrays[n]": declarations.PrivateArray,
    "program.images[n]": declarations.Image,
    "program.images[n].dim": images.Dim,
    "program.samplers[n]": declarations.Sampler,
    "program.samplers[n].filter": images.Filter,
    "program.samplers[n].address": images.Address,
    "program.registers[n].kind": declarations.RegisterClass,
    "instruction.opcode": Opcode,
    "instruction.modifier.condition": instruction.Condition,
    "instruction.predicate.mode": instruction.PredicateMode,
    "instruction.ordering.scope": ordering.Scope,
    "g.input()": TensorValue,
    "g.input(array type)": ArrayValue,
    "graph.inputs[n]": model.Port,
    "graph.entry_points[n]": model.EntryPoint,
    "graph.nodes[n]": model.Node,
    "lowered.nodes[n].operation": compiled.Compiled,
    "lowered.nodes[n].operation.launches[n]": compiled.Launch,
    "decoded": machine.Instruction,
    "decoded.destination": machine.Register,
    "decoded.destination.arf": machine.ArfKind,
    "decoded.sources[n]": machine.VectorImm,
    "decoded.send": machine.Send,
    "debugger.break_at()": results.Breakpoint,
    "debugger.stop": results.Stop,
    "debugger.stop.changes[n]": results.Change,
    "debugger.stop.calls[n]": results.Call,
    "debugger.stop.waiting[n]": results.Waiting,
    "sim.trace()": results.Trace,
    "sim.trace().entries[n]": results.TraceEntry,
    "sim.tune()": TuningReport,
    "sim.tune().rows[n]": TuningRow,
    "report.sample": Sample,
    "report.rows[n].resources": Resources,
    "report.rows[n].estimate": Estimate,
}

# Only gen9sim makes these, so their constructors are not promised. Nor are those of errors.
RESULTS = {
    *(ir.Graph, gen9.Stage, sim.testing.FaultyPass),
    *(sim.CheckReport, sim.Finding, sim.Event, sim.GraphReport, sim.Counters, sim.Profile),
    *(sim.WidthReport, sim.WidthRow, sim.WidthDifference),
}

# Members that other modules of gen9sim use, and that users do not need.
INTERNAL = {
    ir.Message: "moves_registers lane_bytes registers_per_component data_components "
    "is_for_image is_atomic only_reads parameter_names channels further_rows "
    "response_components payload_length response_length",
    ir.Graph: "input_types output_types reads constants writes",
    ir.Type: "all_ones",
    images.Dim: "axes is_array is_cube coordinates texel_coordinates",
    gen9.Binary: "debug",
    gen9.PayloadField: "size_at",
    Value: "set",  # it only says to use a variable
    TensorValue: "owner id tensor",
    ArrayValue: "owner read",
    Opcode: "results sources traits more_results more_sources most_extra has result_role "
    "source_role",
    model.Node: "inputs outputs",
    compiled.Compiled: "temporaries label output_types",
    compiled.Launch: "buffers uniforms clears",
    machine.Instruction: "origin",
    Sample: "factor groups",
}

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_OTHERS = "lt le gt ge neg pos abs invert getitem setitem iter len call enter exit"
_OPERATORS = {f"__{name}__" for name in _OTHERS.split()} | {
    f"__{side}{name}__" for name in _BINARY.split() for side in ("", "r", "i")
}


class Member(NamedTuple):
    kind: str  # "field", "property", "method", "operator" or "member", of an enum
    name: str
    value: object = None


def exported():
    """Each name of an `__all__`, with its package's, and its object."""
    return {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in PACKAGES
        for name in package.__all__
    }


def is_ours(cls):
    return cls.__module__.partition(".")[0] in ("ir", "gen9", "sim")


def public_bases(cls):
    known = [value for value in exported().values() if isinstance(value, type)]
    is_error = issubclass(cls, BaseException)
    return [
        base
        for base in cls.__mro__[1:]
        if base in known or base is Value or (is_error and base not in (BaseException, object))
    ]


def members(cls):
    """Its own, and those of its bases that have no entry themselves."""
    owners = [c for c in cls.__mro__ if is_ours(c) and c not in public_bases(cls)]
    if any(map(is_ours, public_bases(cls))):
        owners = [cls]
    found = {}
    if issubclass(cls, enum.Enum):
        found |= {name: Member("member", name) for name in cls.__members__}
    for owner in owners:
        for name in _fields(owner):
            found.setdefault(name, Member("field", name))
        for name, value in vars(owner).items():
            if isinstance(value, functools.cached_property):
                value = property(value.func)
            if isinstance(value, property):
                found.setdefault(name, Member("property", name, value))
            elif inspect.isfunction(function := getattr(value, "__func__", value)):
                refuses = function.__annotations__.get("return") == "NoReturn"
                if not refuses:
                    kind = "operator" if name in _OPERATORS else "method"
                    found.setdefault(name, Member(kind, name, function))
    hidden = INTERNAL.get(cls, "").split()
    return [
        member
        for name, member in found.items()
        if name not in hidden and (member.kind == "operator" or not name.startswith("_"))
    ]


def _fields(cls):
    """Those that its body declares, and those that its `__init__` sets."""
    yield from inspect.get_annotations(cls)
    init = vars(cls).get("__init__")
    if inspect.isfunction(init) and not attrs.has(cls):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init)))):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Store()) if name != "args":
                    yield name


def has_constructor(cls):
    return not (cls in RESULTS or issubclass(cls, BaseException | enum.Enum))


def parameters(callable_, *, is_method=False):
    """As Python spells them, in two lists: what every call must suit, and the options."""
    given = list(inspect.signature(callable_).parameters.values())[is_method:]
    hidden = INTERNAL.get(callable_, "").split()
    head, options = [], []
    for at, parameter in enumerate(given):
        kind, is_required = parameter.kind, parameter.default is parameter.empty
        text = parameter.name if is_required else f"{parameter.name}={_spelt(parameter.default)}"
        if parameter.name in hidden:
            continue
        if kind is parameter.VAR_KEYWORD:
            options.append(f"**{text}")
        elif kind is parameter.KEYWORD_ONLY and not is_required:
            options.append(text)
        elif kind is parameter.KEYWORD_ONLY:
            head += [*star_after(head), text]
        else:
            head.append("*" * (kind is parameter.VAR_POSITIONAL) + text)
            following = given[at + 1].kind if at + 1 < len(given) else None
            head += ["/"] * (kind is parameter.POSITIONAL_ONLY and following is not kind)
    return head, options


def star_after(head):
    return [] if any(text.startswith("*") for text in head) else ["*"]


def _spelt(default):
    if default is attrs.NOTHING:  # a factory makes it
        return "..."
    if isinstance(default, ir.DeviceInfo):
        return f"gen9.device({default.name!r})"
    if isinstance(default, ir.Property):
        return f"ir.Property.{default.name}"
    if isinstance(default, enum.Enum) and not isinstance(default, ir.Type):
        return repr(default.name)
    return repr(default)


def docstring(name, value):
    """Its own, not a base's. A constant's is the string that follows its assignment."""
    if isinstance(value, ir.Type):
        return ir.Type.__doc__
    if isinstance(value, type):
        text = vars(value).get("__doc__") or ""
        is_made_up = text.startswith((f"{value.__name__}(", "An enumeration"))
        return "" if is_made_up else inspect.cleandoc(text)
    if inspect.isfunction(value) or inspect.ismodule(value) or isinstance(value, property):
        return inspect.cleandoc(value.__doc__ or "")
    return _constant_docstring(name.rpartition(".")[2], value)


def _constant_docstring(name, value):
    for title, module in list(sys.modules.items()):
        if title.startswith(("ir.", "gen9.", "sim.")) and vars(module).get(name) is value:
            body = ast.parse(inspect.getsource(module)).body
            for pair in itertools.pairwise(body):
                match pair:
                    case ast.Assign([ast.Name(id)]), ast.Expr(ast.Constant(str(text))):
                        if id == name:
                            return inspect.cleandoc(text)
    return ""
