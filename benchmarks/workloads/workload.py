"""What a workload is: a kernel in three languages, its inputs and its right answer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import ir
from benchmarks.peers import compile_glsl

Array = NDArray[Any]
Arguments = dict[str, Any]
Grid = tuple[int, ...]

# A scale is a fraction of the full problem's work. The small one leaves a partial last workgroup.
FULL = 1.0
REDUCED = 1 / 8
SMALL = 1 / 700


@attrs.frozen
class Texels:
    """Says that an array is a 2D image: a storage image, or with a `filter`, a sampled one."""

    format: str
    filter: str | None = None


@attrs.frozen(eq=False, slots=False)
class Problem:
    """One dispatch and its answer.

    `args` has the buffers in binding order, then the scalars in push-constant order. That is also
    the order of the OpenCL twin's parameters.
    """

    name: str
    args: Arguments
    groups: Grid
    reference: Callable[..., Mapping[str, Array]] | None
    tolerance: float
    images: Mapping[str, Texels] = attrs.field(factory=dict, kw_only=True)

    @functools.cached_property
    def expected(self) -> Mapping[str, Array]:
        """The outputs. They wait for first use, so that memory can be measured without them."""
        assert self.reference, f"{self.name} has no reference; let a peer answer it first"
        return self.reference(**self.args)

    def answered_by(self, args: Mapping[str, Any]) -> Problem:
        """The problem whose answer is what a peer's run left in `args`."""
        outputs = {n: args[n] for n, a in self.buffers.items() if a.tobytes() != args[n].tobytes()}
        assert outputs, f"{self.name} wrote nothing"
        for name, output in outputs.items():
            assert not np.isnan(output).any(), f"{self.name} left NaN in buffer {name}"
        return attrs.evolve(self, reference=lambda **_: outputs)

    @property
    def buffers(self) -> dict[str, Array]:
        return {name: a for name, a in self.args.items() if isinstance(a, np.ndarray)}

    @property
    def push_constants(self) -> bytes:
        return b"".join(a.tobytes() for a in self.args.values() if isinstance(a, np.generic))

    def fresh_args(self) -> Arguments:
        """A copy for a run to write to."""
        return {name: value.copy() for name, value in self.args.items()}

    def check(self, args: Mapping[str, Any]) -> None:
        """Raises AssertionError unless the outputs are right and the inputs are untouched."""
        for name, before in self.buffers.items():
            place = f"{self.name}, buffer {name}"
            if name in self.expected and self.tolerance:
                expected = self.expected[name]
                # Sums cancel, so the error scales with the terms and not with each result.
                bound = self.tolerance * np.abs(expected).max()
                np.testing.assert_allclose(args[name], expected, rtol=0, atol=bound, err_msg=place)
            else:
                np.testing.assert_array_equal(args[name], self.expected.get(name, before), place)


@attrs.frozen
class Shader:
    """A GLSL kernel and its problems. Its file lies beside the module that defines `inputs`.

    `inputs` gives the arguments and the invocations that a scale needs, in each dimension.
    `reference` takes the arguments by name and gives the outputs, computed by numpy. `tolerance`
    is relative to the largest output; zero asks for equal values.
    """

    name: str
    workgroup_size: Grid
    inputs: Callable[[float, np.random.Generator], tuple[Arguments, Grid]]
    reference: Callable[..., Mapping[str, Array]] | None
    tolerance: float = 0.0
    images: Mapping[str, Texels] = attrs.field(factory=dict, kw_only=True, eq=False)

    def problem(self, scale: float = FULL) -> Problem:
        args, invocations = self.inputs(scale, np.random.default_rng(9))
        groups = tuple(
            -(-count // size) for count, size in zip(invocations, self.workgroup_size, strict=True)
        )
        return Problem(self.name, args, groups, self.reference, self.tolerance, images=self.images)

    @property
    def glsl(self) -> Path:
        return Path(inspect.getfile(self.inputs)).with_name(f"{self.name}.comp")

    @property
    def glsl_source(self) -> str:
        return self.glsl.read_text()

    @property
    def opencl_source(self) -> str | None:
        """The text of its OpenCL twin, if it has one. The twin's kernel has the same name."""
        return None

    @property
    def uniform_buffers(self) -> list[str]:
        """The names of the arguments that are uniform buffers."""
        return []

    @property
    def spirv(self) -> bytes:
        """The same bytes for lavapipe and for us."""
        return _compiled(self.glsl_source)

    def from_spirv(self, width: int | None = None) -> ir.Program:
        return ir.from_spirv(self.spirv, width=width)


@attrs.frozen
class Workload(Shader):
    """A shader with a builder kernel and an OpenCL twin.

    `contract` lets a compiler fuse a multiply and an add, as the twins do by default.
    """

    kernel: Callable[[ir.KernelBuilder], None] = attrs.field(kw_only=True)
    contract: bool = True

    def build(self, width: int | None = None, device: ir.DeviceInfo | None = None) -> ir.Program:
        k = ir.KernelBuilder(
            self.name,
            workgroup_size=self.workgroup_size,
            width=width,
            device=device,
            contract=self.contract,
        )
        self.kernel(k)
        return k.finish()

    @property
    def opencl(self) -> Path:
        return self.glsl.with_suffix(".cl")

    @property
    def opencl_source(self) -> str:
        return self.opencl.read_text()


_compiled = functools.cache(compile_glsl)


def scaled(full_size: int, scale: float, power: int = 1) -> int:
    """The size that gives `scale` of the work, where work grows as size ** power."""
    return max(1, round(full_size * float(scale ** (1 / power))))


def unwritten(shape: int | Grid) -> Array:
    """An f32 output in which any element that the kernel misses fails the check."""
    return np.full(shape, np.nan, np.float32)
