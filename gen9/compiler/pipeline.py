"""The compiler's passes, in order."""

from __future__ import annotations

from gen9.compiler.arrays import index_arrays, split_arrays
from gen9.compiler.arrays.counters import copy_out_indices
from gen9.compiler.arrays.register_file import lower_indirect_moves
from gen9.compiler.atomics import expand_atomics
from gen9.compiler.dimensions import hoist_dimension_tests
from gen9.compiler.elements import serialize_elements
from gen9.compiler.emulation import emulate_arithmetic
from gen9.compiler.flag_allocation import allocate_flags
from gen9.compiler.flag_logic import lower_flag_logic
from gen9.compiler.hazards import avoid_hazards
from gen9.compiler.if_conversion import predicate_arms
from gen9.compiler.images import expand_images
from gen9.compiler.legal_regions import legalize_regions
from gen9.compiler.legal_types import legalize_types
from gen9.compiler.legal_widths import legalize_widths
from gen9.compiler.merging import merge_accesses
from gen9.compiler.message_copies import remove_message_copies
from gen9.compiler.messages import lower_messages
from gen9.compiler.modifier_folding import fuse_modifiers
from gen9.compiler.narrow_products import narrow_products
from gen9.compiler.predication import predicate_choices
from gen9.compiler.region_folding import fold_regions
from gen9.compiler.register_allocation import allocate_registers, remove_idle_moves
from gen9.compiler.resources import bind_resources
from gen9.compiler.resources.descriptors import describe_buffers
from gen9.compiler.scheduling import schedule
from gen9.compiler.subgroups import lower_subgroups
from gen9.compiler.system_values import lower_system_values
from gen9.compiler.uniform_atomics import combine_atomics
from gen9.compiler.versioning import version_loops
from gen9.compiler.virtualize import virtualize
from ir.passes.base import Pipeline
from ir.passes.coalesce import coalesce_copies
from ir.passes.constant_folding import fold_constants, fold_lowered_constants
from ir.passes.contraction import contract
from ir.passes.copy_propagation import propagate_copies
from ir.passes.dce import remove_dead_code
from ir.passes.debugging import strip_debugging
from ir.passes.gvn import share_subexpressions
from ir.passes.inline import inline_calls
from ir.passes.licm import hoist_invariants
from ir.passes.loop_rotation import rotate_loops
from ir.passes.out_of_ssa import lower_parallel_copies, lower_parameters
from ir.passes.partial_unrolling import unroll_in_part
from ir.passes.scalarization import keep_scalars
from ir.passes.simplify import simplify_instructions
from ir.passes.simplify_cfg import simplify_control_flow
from ir.passes.ssa import build_ssa
from ir.passes.strength_reduction import reduce_strength
from ir.passes.unrolling import unroll_loops

# fmt: off
PIPELINE = Pipeline([
    strip_debugging,
    # One function, of simple instructions on values that are written once.
    inline_calls, virtualize, simplify_instructions, rotate_loops, build_ssa, fold_constants,
    remove_dead_code, unroll_loops, split_arrays, index_arrays, contract,
    hoist_dimension_tests, version_loops, unroll_in_part,
    # What the target gives a kernel, early enough for its arithmetic to be optimised too.
    describe_buffers, expand_atomics, expand_images, bind_resources, lower_system_values,
    build_ssa, propagate_copies, fold_constants, simplify_control_flow, share_subexpressions,
    reduce_strength, merge_accesses, remove_dead_code,
    # What the EU lacks.
    serialize_elements, lower_subgroups, emulate_arithmetic, build_ssa, fold_lowered_constants,
    share_subexpressions, remove_dead_code, hoist_invariants, narrow_products,
    lower_flag_logic, fuse_modifiers,
    # Back to variables.
    copy_out_indices, lower_parameters, keep_scalars, coalesce_copies, lower_parallel_copies,
    lower_indirect_moves, combine_atomics,
    # One machine instruction for each.
    lower_messages, fold_regions, predicate_choices,
    legalize_types, legalize_regions, legalize_widths, remove_message_copies, predicate_arms,
    schedule, allocate_flags, avoid_hazards, allocate_registers, remove_idle_moves,
])
"""The passes that `gen9.compile` runs before it encodes branches and instructions."""
# fmt: on
