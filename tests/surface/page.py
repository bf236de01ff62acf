"""Writes the list of names in docs/reference/api.md from the code."""

import inspect
import itertools
import textwrap
from pathlib import Path

import attrs

import ir
from tests.surface import names

PAGE = Path(__file__).parents[2] / "docs/reference/api.md"
MARK = "<!-- `python -m tests.surface` writes the rest of this page. -->\n"
COLUMNS = 100
_MOST_IN_A_ROW = 16

# The page's sections, each with its names in order: those of an `__all__`, or of `names.GIVEN`.
JOBS = {
    "Building kernels": """
        ir.kernel, ir.KernelBuilder, k.global_id(), k.var(), k.buffer(), k.image(), k.sampler(),
        k.function(), ir.Type, ir.Builder,
        ir.FloatMode, ir.with_width, ir.inline_calls""",
    "Reading shaders and text": "sim.load, ir.from_spirv, ir.validate_spirv, ir.parse",
    "Validating": """
        ir.validate, gen9.validate, gen9.BASELINE, gen9.HARDWARE, ir.Diagnostic, ir.Location,
        gen9.device, ir.DeviceInfo""",
    "Running and checking": "sim.run, sim.check, sim.CheckReport, sim.Finding, sim.Event, "
    "sim.Suppression, sim.Memory, sim.NDRange, sim.Capture, sim.Image, sim.Sampler",
    "Debugging": """
        sim.Debugger, debugger.break_at(), debugger.stop, debugger.stop.changes[n],
        debugger.stop.calls[n], debugger.stop.waiting[n], sim.trace, sim.trace(),
        sim.trace().entries[n]""",
    "Testing": """
        sim.testing, sim.testing.assert_matches, sim.testing.assert_equivalent, sim.testing.Case,
        sim.testing.cases, sim.testing.reduce, sim.testing.reducing, sim.testing.find_faulty_pass,
        sim.testing.FaultyPass, sim.testing.assert_expected""",
    "Comparing widths": """
        sim.compare_widths, sim.WidthReport, sim.WidthRow, sim.WidthDifference, report.sample,
        report.rows[n].resources, report.rows[n].estimate, sim.profile, sim.Profile,
        sim.Counters""",
    "Tuning": "sim.tune, sim.tune(), sim.tune().rows[n]",
    "Compiling": """
        gen9.compile, gen9.stages, gen9.Stage, gen9.PIPELINE, ir.Pipeline, ir.Pass, ir.Property""",
    "Binaries": """
        gen9.load_binary, gen9.load_ocloc, gen9.Binary, gen9.BufferArgument, gen9.ValueArgument,
        gen9.SharedArgument, gen9.ImageArgument, gen9.SamplerArgument, gen9.PayloadField""",
    "Machine instructions": """
        gen9.disassemble, gen9.decode, gen9.encode, decoded, decoded.destination,
        decoded.destination.arf, decoded.sources[n], decoded.send""",
    "Tensor graphs": """
        ir.GraphBuilder, g.input(), g.input(array type), ir.TensorType, ir.TensorArrayType,
        ir.graph_from_spirv, ir.Graph, graph.inputs[n], graph.entry_points[n], graph.nodes[n],
        gen9.lower_graph, lowered.nodes[n].operation, lowered.nodes[n].operation.launches[n],
        sim.run_graph, sim.check_graph, sim.profile_graph, sim.GraphReport""",
    "Programs and declarations": """
        ir.Program, ir.Function, program.buffers[n], program.uniforms[n], program.shared_arrays[n],
        program.private_arrays[n], program.images[n], program.images[n].dim, program.samplers[n],
        program.samplers[n].filter, program.samplers[n].address,
        ir.VirtualRegister, program.registers[n].kind, ir.PayloadLayout,
        ir.PayloadValue""",
    "Blocks and instructions": """
        ir.Block, ir.SelectionMerge, ir.LoopMerge, ir.Edge, ir.Jump, ir.Branch, ir.Return,
        ir.EndThread, ir.Unreachable, ir.Instruction, instruction.opcode, ir.Predicate,
        instruction.predicate.mode, ir.ConditionalModifier, instruction.modifier.condition,
        ir.Ordering, instruction.ordering.scope, ir.Semantics""",
    "Operands": """
        ir.VReg, ir.Grf, ir.Arf, ir.ArfName, ir.Indirect, ir.Region, ir.Imm, ir.Null, ir.VFlag,
        ir.PhysicalFlag, ir.FlagImm, ir.Symbol, ir.Surface, ir.MEMORY, ir.BUFFERS, ir.Span,
        ir.Message, ir.MessageKind,
        ir.Format""",
    "Errors and warnings": """
        ir.Error, ir.BuildError, ir.ParseError, ir.ValidationError, ir.UnsupportedError,
        gen9.UnknownDeviceError, sim.ArgumentError, sim.ExecutionError, sim.StepLimitError,
        sim.KernelAssertionError, sim.BaselineError, sim.testing.MismatchError,
        sim.OutOfBoundsWarning""",
}


def text():
    values = {**names.exported(), **names.GIVEN}
    jobs = {job: [name.strip() for name in listed.split(",")] for job, listed in JOBS.items()}
    # The element types stand in the entry of `ir.Type`.
    public = {name for name, value in values.items() if not isinstance(value, ir.Type)}
    odd = public ^ set(itertools.chain(*jobs.values()))
    assert not odd, f"JOBS in {__file__} must list the public names, and differs in {sorted(odd)}"
    parts = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for job, listed in jobs.items():
        entries = [_entry(name, values[name]) for name in listed]
        parts.append(f"## {job}\n\n" + "\n".join(entries) + "\n")
    return "\n".join(parts)


def _entry(name, value):
    """A list item with the name and its summary, and under it an item for each kind of member."""
    is_class = isinstance(value, type)
    is_called = names.has_constructor(value) if is_class else inspect.isfunction(value)
    if name in names.GIVEN:
        title, is_called = f"The class of `{name}`", False
    else:
        title = f"`{name}{_signature(value) if is_called else ''}`"
    summary = names.docstring(name, value).partition("\n\n")[0]
    details = _details(value, is_called) if is_class else []
    lines = [_wrapped(title + "\\", "- "), _wrapped(summary, "  ")]
    return "\n".join([*lines, *(_wrapped(detail, "  - ") for detail in details)])


def _wrapped(words, bullet):
    return textwrap.fill(
        " ".join(words.split()),
        COLUMNS,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _signature(callable_, is_method=False):
    head, options = names.parameters(callable_, is_method=is_method)
    star = names.star_after(head) if options and not options[0].startswith("**") else []
    return f"({', '.join([*head, *star, *options])})"


def _details(cls, is_called):
    # A record's constructor shows its fields already.
    shown = inspect.signature(cls).parameters if is_called and attrs.has(cls) else {}
    members = [member for member in names.members(cls) if member.name not in shown]
    places = {given: place for place, given in names.GIVEN.items()}
    bases = [
        f"the class of `{places[base]}`" if base in places else f"`{base.__name__}`"
        for base in cls.__bases__
        if base in names.public_bases(cls)
    ]
    if bases:
        yield f"Derives from {' and '.join(bases)}."
    for label, kinds in (("Members", ["member"]), ("Fields", ["field", "property"])):
        if listed := [member.name for member in members if member.kind in kinds]:
            yield f"{label}: {_spans(listed)}"
    if cls is ir.Type:
        yield f"The package has each member too: {_spans(f'ir.{type}' for type in ir.Type)}"
    yield from _methods(member for member in members if member.kind == "method")


def _methods(methods):
    """Neighbours with the same parameters share an item."""
    for signature, run in itertools.groupby(methods, lambda m: _signature(m.value, is_method=True)):
        run = [f".{method.name}" for method in run]
        for start in range(0, len(run), _MOST_IN_A_ROW):
            row = run[start : start + _MOST_IN_A_ROW]
            if len(row) > 2 and signature != "()":
                yield f"{_spans(row)}, each with `{signature}`"
            else:
                yield _spans(name + signature for name in row)


def _spans(words):
    return ", ".join(f"`{word}`" for word in words)
