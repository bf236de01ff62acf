"""A kernel that is written once, from which its GLSL and its OpenCL C twin are generated.

Its source is GLSL, except that `main` has parameters, in the order of the problem's arguments:

    const float a[]      a buffer that is only read
    vec4 b[]             a buffer that may be written
    uniform Camera c     a uniform buffer, in std140 layout
    image2D d            a storage image, which may be `const` too, or a `sampler2D`
    uint n               a push constant; these come last

A kernel with a twin keeps to the GLSL that `prelude.cl` defines in OpenCL C. Only its `main` can
reach buffers and shared memory, and its functions take scalars and vectors by value.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from benchmarks.workloads.workload import Arguments, Array, Grid, Shader, Texels

Dispatch = tuple[Arguments, Grid]  # the arguments, and the invocations in each dimension
Inputs = Callable[[float, np.random.Generator], Dispatch]

_MAIN = re.compile(r"^void main\(([^)]*)\)\s*\{", re.MULTILINE)
_PARAMETER = re.compile(r"(?:(const|uniform) )?(\w+) (\w+)(\[\])?")
_EXTENSION = re.compile(r"^#extension .*\n", re.MULTILINE)
_SHARED = re.compile(r"^shared (.*;).*\n", re.MULTILINE)
_FLOAT = re.compile(r"(?<![\w.])(\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+)(?![\w.])")
_IMAGE_FORMATS = {
    "r8g8b8a8_unorm": "rgba8",
    "r16g16b16a16_sfloat": "rgba16f",
    "r32g32b32a32_sfloat": "rgba32f",
    "r32_sfloat": "r32f",
    "r32_uint": "r32ui",
}


class _Parameter(NamedTuple):
    qualifier: str
    type: str
    name: str
    brackets: str


@attrs.frozen
class Kernel(Shader):
    """A shader whose text is `source`. It has no reference: a peer gives its answer."""

    source: str = attrs.field(kw_only=True, repr=False)
    twin: bool = attrs.field(kw_only=True)

    @property
    def uniform_buffers(self) -> list[str]:
        return [each.name for each in self._parameters() if each.qualifier == "uniform"]

    @property
    def glsl_source(self) -> str:
        lines, constants = [], []
        for binding, (qualifier, type, name, brackets) in enumerate(self._parameters()):
            access = "readonly " if qualifier == "const" else ""
            if brackets:
                block = f"{access}buffer Buffer{binding} {{ {type} {name}[]; }}"
                lines.append(f"layout(std430, binding = {binding}) {block};")
            elif qualifier == "uniform":
                block = f"uniform Buffer{binding} {{ {type} {name}; }}"
                lines.append(f"layout(std140, binding = {binding}) {block};")
            elif texels := self.images.get(name):
                format = "" if texels.filter else f", {_IMAGE_FORMATS[texels.format]}"
                lines.append(f"layout(binding = {binding}{format}) uniform {access}{type} {name};")
            else:
                constants.append(f"{type} {name};")
        if constants:
            lines.append(f"layout(push_constant) uniform Constants {{ {' '.join(constants)} }};")
        sizes = (f"local_size_{a} = {n}" for a, n in zip("xyz", self.workgroup_size, strict=False))
        head = ["#version 450\n", *_EXTENSION.findall(self.source)]
        head.append(f"layout({', '.join(sizes)}) in;")
        body = _EXTENSION.sub("", self.source)
        return "".join(head) + _MAIN.sub("\n".join([*lines, "void main() {"]), body)

    @property
    def opencl_source(self) -> str | None:
        if not self.twin:
            return None
        parameters = ", ".join(
            f"global {qualifier} {type} *{name}" if brackets else f"{type} {name}"
            for qualifier, type, name, brackets in self._parameters()
        )
        size = (*self.workgroup_size, 1, 1)[:3]
        head = [f"__attribute__((reqd_work_group_size{size}))"]
        head.append(f"kernel void {self.name}({parameters}) {{")
        head += [f"    local {declaration}" for declaration in _SHARED.findall(self.source)]
        text = _MAIN.sub("\n".join(head), _SHARED.sub("", _EXTENSION.sub("", self.source)))
        text = re.sub(r"^const ", "constant ", _FLOAT.sub(r"\1f", text), flags=re.MULTILINE)
        text = re.sub(r"^struct (\w+)", r"typedef struct \1 \1;\n\g<0>", text, flags=re.MULTILINE)
        text = text.replace("[[unroll]]", '_Pragma("unroll")')
        return Path(__file__).with_name("prelude.cl").read_text() + text

    def _parameters(self) -> list[_Parameter]:
        main = _MAIN.search(self.source)
        assert main, f"{self.name} has no line that starts with 'void main('"
        return [_Parameter(*parts) for parts in _PARAMETER.findall(main[1])]


def kernel(
    workgroup_size: int | Grid,
    source: str,
    *,
    twin: bool = False,
    tolerance: float = 0.0,
    images: Mapping[str, Texels] | None = None,
) -> Callable[[Inputs], Kernel]:
    """Makes a kernel of the function that gives its inputs, and names it after that function."""
    size = (workgroup_size,) if isinstance(workgroup_size, int) else workgroup_size
    return lambda inputs: Kernel(
        inputs.__name__,
        size,
        inputs,
        None,
        tolerance,
        images=images or {},
        source=source,
        twin=twin,
    )


def kernels_in(modules: Iterable[Any]) -> list[Kernel]:
    """The kernels that these modules define, in order."""
    return [v for module in modules for v in vars(module).values() if isinstance(v, Kernel)]


def normal(rng: np.random.Generator, *shape: int) -> Array:
    """Floats from the standard normal distribution."""
    return rng.standard_normal(shape, np.float32)


def words(rng: np.random.Generator, *shape: int, below: int = 1 << 32) -> Array:
    """Evenly distributed unsigned integers of 32 bits."""
    return rng.integers(0, below, shape, np.uint32)


def blank(*shape: int) -> Array:
    """An output of unsigned integers."""
    return np.zeros(shape, np.uint32)


def counts(**values: int) -> Arguments:
    """Push constants that are unsigned integers."""
    return {name: np.uint32(value) for name, value in values.items()}
