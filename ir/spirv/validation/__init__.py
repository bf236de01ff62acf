"""SPIR-V's function and graph rules, and the structure that translation relies on."""

from __future__ import annotations

from ir.spirv.module import Module, Source, read_module
from ir.spirv.validation.calls import check_callbacks, check_calls
from ir.spirv.validation.context import Context
from ir.spirv.validation.functions import check_flow, check_functions
from ir.spirv.validation.graphs import check_graphs
from ir.spirv.validation.ids import check_ids
from ir.spirv.validation.sections import read_layout


def validate_spirv(
    data: Source, *, relax_logical_pointer: bool = False, before_hlsl_legalization: bool = False
) -> None:
    """Checks a SPIR-V module, given as bytes or a path, against the function and graph rules.

    Raises `ValidationError` with every broken rule, or `ParseError` if the module cannot be read.
    `relax_logical_pointer` lets functions take and return any pointer. `before_hlsl_legalization`
    does too, and lets an argument point to a type that only logically matches its parameter's.
    """
    validate_module(
        read_module(data),
        relax_logical_pointer=relax_logical_pointer,
        before_hlsl_legalization=before_hlsl_legalization,
    )


def validate_module(
    module: Module, *, relax_logical_pointer: bool = False, before_hlsl_legalization: bool = False
) -> None:
    context = Context(module)
    bodies = read_layout(context)
    all_defined = check_ids(context, bodies)
    if all_defined:
        check_flow(context, bodies)
        check_functions(context, bodies)
        check_calls(
            context,
            bodies,
            any_pointer=relax_logical_pointer or before_hlsl_legalization,
            match_logically=before_hlsl_legalization,
        )
        check_callbacks(context)
        check_graphs(context, bodies)
    context.raise_faults()
