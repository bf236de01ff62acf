"""Keeps an array's index a scalar inside a loop that lanes leave at different turns.

The lanes that are still in such a loop may agree on a counter, while those that have left need the
value that it had then. So the code after the loop reads a copy, which each lane has for itself.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import attrs

import ir
from gen9.compiler.arrays.register_file import is_aiming
from ir.analysis.lanes import key_of
from ir.analysis.loops import LoopNest
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.analysis.worklist import closure
from ir.blocks import Edge
from ir.operands import Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import terminator_with_reads, with_code, with_edges, with_reads


def _index_values(program: ir.Program) -> set[int]:
    """The values from which the addresses of arrays in registers are made."""
    addresses = {key_of(step.sources[0]) for step in program.instructions() if is_aiming(step)}
    if not addresses:
        return set()
    values, inputs = Values(program), defaultdict[int, list[int]](list)
    for block, targets in zip(program.blocks, values.graph.successors, strict=True):
        for step in block.instructions:
            for result in step.results:
                inputs[key_of(result)] += map(key_of, step.sources)
        for edge, target in zip(block.edges, targets, strict=True):
            pairs = zip(program.blocks[target].parameters, edge.arguments, strict=True)
            for parameter, argument in pairs:
                inputs[key_of(parameter)].append(key_of(argument))
    wanted = closure(addresses, lambda key: [k for k in inputs[key] if k in values.definitions])
    return {key for key in wanted if key >= 0 and key in values.definitions}


def _copy_out(program: ir.Program) -> ir.Program:
    if not (indices := _index_values(program)):
        return program
    values, nest, editor = Values(program), LoopNest(program), Editor(program)
    is_uniform, copies = Pressure(program).is_uniform, dict[int, ir.VReg]()

    def read_in(number: int, operand: Operand) -> Operand:
        if not (isinstance(operand, ir.VReg) and operand.index in indices and is_uniform(operand)):
            return operand
        loop = nest.innermost[values.def_blocks[operand.index]]
        if loop is None or number in loop.members:
            return operand
        if operand.index not in copies:
            copies[operand.index] = editor.register(program.registers[operand.index].type)
        return attrs.evolve(operand, index=copies[operand.index].index)

    blocks = []
    for number, block in enumerate(program.blocks):
        assert block.terminator is not None
        code = [with_reads(step, partial(read_in, number)) for step in block.instructions]
        terminator = terminator_with_reads(block.terminator, partial(read_in, number))
        edges = [
            Edge(edge.target, [read_in(target, argument) for argument in edge.arguments])
            for edge, target in zip(terminator.edges, values.graph.successors[number], strict=True)
        ]
        blocks.append(with_code(block, code, with_edges(terminator, edges)))
    for key, copy in copies.items():
        block, step = blocks[number := values.def_blocks[key]], values.definitions[key]
        editor.code, editor.location = [*block.instructions], (step or block).location
        editor.copy(copy, ir.VReg(key, copy.type))
        blocks[number] = with_code(block, editor.code)
    return editor.finish(blocks) if copies else program


copy_out_indices = ir.Pass("copy-out-indices", _copy_out, needs=ir.Property.CALLS)
