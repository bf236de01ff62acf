"""Prints a hash of the Gen9 code and of the LLVM text of many kernels.

A change that only moves or renames code must leave every line as it was:

    python -m tests.fingerprints 300 > before.txt
    python -m tests.fingerprints 300 | diff before.txt -
"""

import hashlib

import click

import gen9
import ir
from benchmarks.held_out import HELD_OUT
from benchmarks.workloads import WORKLOADS
from sim.engines.native.coarsening import choose_plan
from sim.engines.native.worker import emit_worker
from sim.lir.promote import promote_registers
from sim.runtime.binaries import as_program
from sim.runtime.prepared import prepare
from sim.tools.shader_tools import compile_glsl
from tests.gen9.compiler.fuzz import launch_of


def programs(count):
    for workload in WORKLOADS:
        for width in (8, 16, 32):
            yield f"{workload.name}-{width}", ir.with_width(workload.build(), width)
    for shader in (*WORKLOADS, *HELD_OUT):
        yield f"{shader.name}.comp", ir.from_spirv(compile_glsl(shader.glsl), width=16)
    for seed in range(count):
        yield f"random-{seed}", launch_of(seed).program


def llvm_text(program, is_lifted=False):
    prepared = prepare(program)
    kernel = promote_registers(program, prepared.kernel, True) if is_lifted else prepared.kernel
    return emit_worker(choose_plan(kernel, True), prepared.contended)[0].encode()


@click.command(help=__doc__)
@click.argument("count", type=int)
@click.option("--only", type=click.Choice(["gen9", "llvm"]), help="Leave out the other hashes.")
def main(count, only):
    for name, program in programs(count):
        parts = {} if only == "gen9" else {"llvm": llvm_text(program)}
        if only != "llvm":
            binary = gen9.compile(program)
            parts["gen9"] = binary.code
        if only is None:
            parts["lifted"] = llvm_text(as_program(binary, {}, 1, None)[0], is_lifted=True)
        for kind, data in parts.items():
            click.echo(f"{name} {kind} {hashlib.sha256(data).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
