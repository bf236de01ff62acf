"""Runs a pipeline, validates its stages, and encodes the result."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs

import ir
from gen9.binary.model import Binary
from gen9.binary.source import with_source
from gen9.validation.incremental import Revalidator
from ir.garbage import collection_paused
from ir.opcodes import Trait
from ir.phrases import how_to_get_a_kernel

_INPUT, _ENCODE = "input", "encode"
# The tests turn this off, so that each of their compiles validates every stage.
_TRUSTS_OWN_PASSES = True


@attrs.frozen
class Stage:
    """A kernel as the pass of that name left it. "input" is first, and "encode" last."""

    name: str
    kernel: ir.Program | Binary


Runner: TypeAlias = Callable[[Stage, dict[Any, Any]], object]


def compile(
    program: ir.Program,
    *,
    pipeline: Iterable[ir.Pass] | None = None,
    args: Mapping[Any, Any] | None = None,
    runner: Runner | None = None,
) -> Binary:
    """Compiles a program, at its own width and for its own device, to machine code.

    `pipeline` is `gen9.PIPELINE` unless given. A `runner` is called with each `Stage` and a fresh
    copy of the sample `args`, so that it can execute the stage. For another width, compile
    `ir.with_width(program, width)`.
    """
    from gen9.compiler.emit import emit
    from gen9.compiler.metadata import build_binary

    if not (callable(runner) or (runner is None and args is None)):
        raise ir.BuildError(f"runner is {runner!r}; give a function of a stage and its args")

    def run(stage: Stage) -> None:
        if runner is not None:
            runner(stage, copy.deepcopy(dict(args or {})))

    if pipeline is None and runner is None and _TRUSTS_OWN_PASSES:
        lowered = _lower_trustingly(program)
    else:
        for name, lowered in _stages(program, pipeline):
            run(Stage(name, lowered))
    if missing := ~lowered.properties:
        raise ir.BuildError(
            f"the pipeline leaves {missing.name} to be lowered; start from gen9.PIPELINE, and "
            "leave out only its optimisations"
        )
    for instruction in lowered.instructions():
        if instruction.opcode.has(Trait.DEBUGS):
            raise ir.BuildError(
                f"the pipeline leaves the {instruction.opcode.name} at {instruction.location}, "
                "which has no machine code; run the pass 'strip-debugging' after any that adds one"
            )
    with collection_paused():
        binary = with_source(build_binary(lowered, *emit(lowered)), program)
    run(Stage(_ENCODE, binary))
    return binary


def stages(
    program: ir.Program, *, pipeline: Iterable[ir.Pass] | None = None
) -> dict[str, ir.Program]:
    """The program as "input", then as each pass of the pipeline leaves it, by name."""
    return dict(_stages(program, pipeline))


def _lower_trustingly(program: ir.Program) -> ir.Program:
    """Runs our own passes, and validates only the input and both sides of register allocation.

    If anything goes wrong, a second run validates every stage, so that the error names its pass.
    """
    try:
        with collection_paused():
            for _, lowered in _stages(program, None, is_trusting=True):  # noqa: B007
                pass
        return lowered
    except ir.UnsupportedError:
        raise
    except Exception as error:
        fault = error
    stages(program)
    raise fault


def _stages(
    program: ir.Program, passes: Iterable[ir.Pass] | None, *, is_trusting: bool = False
) -> Iterator[tuple[str, ir.Program]]:
    from gen9.compiler.pipeline import PIPELINE  # only those who compile pay for importing it

    if not isinstance(program, ir.Program):
        hint = how_to_get_a_kernel(program)
        raise ir.BuildError(f"the kernel is a {type(program).__name__}, not an ir.Program{hint}")
    pipeline = PIPELINE if passes is None else ir.Pipeline(passes)
    if not is_trusting:
        _check_order(pipeline, program.properties)
    validator = Revalidator()
    validator.validate(program)
    yield _INPUT, program
    dropped_by: dict[ir.Property, str] = {}
    for step in pipeline:
        if step.needs not in program.properties:
            lost, *_ = step.needs & ~program.properties
            raise ir.BuildError(
                f"pass {dropped_by[lost]!r} drops property {lost.name}, which pass {step.name!r} "
                "needs; keep the program's properties, as attrs.evolve does"
            )
        promised = program.properties
        is_allocator = ir.Property.REGISTERS in step.gives
        with collection_paused():
            if is_trusting and is_allocator:
                validator.validate(program)
            is_trusted = is_trusting and not is_allocator and ir.Property.REGISTERS not in promised
            program = _run_pass(step, program, None if is_trusted else validator)
        if program.properties is not promised:
            dropped_by.update(dict.fromkeys(promised & ~program.properties, step.name))
        yield step.name, program


def _check_order(pipeline: ir.Pipeline, properties: ir.Property) -> None:
    """Checks that each pass comes after those that give what it needs."""
    for step in pipeline:
        if step.name in (_INPUT, _ENCODE):
            raise ir.BuildError(f"{step.name!r} is the name of a stage; give the pass another")
        if missing := step.needs & ~properties:
            raise ir.BuildError(
                f"pass {step.name!r} needs {missing.name} lowered, and no pass before it gives "
                "that; put it later in the pipeline"
            )
        properties |= step.gives


def _run_pass(step: ir.Pass, program: ir.Program, validator: Revalidator | None) -> ir.Program:
    """Runs one pass, and checks any allocation that it makes. An error names the pass.

    A `validator` validates the result first.
    """
    from gen9.compiler.checker import check_pass

    try:
        if (result := step(program)) is not program and validator:
            validator.validate(result)
        check_pass(program, result)
    except ir.ValidationError as error:
        raise ir.ValidationError(
            attrs.evolve(fault, message=f"after pass {step.name!r}, {fault.message}")
            for fault in error.diagnostics
        ) from None
    except Exception as error:
        error.add_note(f"in pass {step.name!r}, compiling kernel {program.name!r}")
        raise
    return result
