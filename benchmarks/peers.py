"""Lavapipe, PoCL and Oclgrind: other ways to run a kernel on a CPU, each in a process of its own.

`peer.run(...)` updates numpy arrays in place, as `sim.run` does. To time a kernel, `load` it with
the same arguments, `reset` and `dispatch` it as often as you like, then `read` the buffers back.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from benchmarks.drivers.vulkan import MEMORY
from benchmarks.machine import CORES, ROOT

Sizes = int | Sequence[int]
Binding = int | tuple[int, int]
Buffers = Mapping[Binding, NDArray[Any] | list[NDArray[Any]]]

LAVAPIPE_MAJOR_VERSION = 26


class PeerError(Exception):
    """A peer refused a kernel, or died."""


class PeerMissingError(PeerError):
    """A peer is not installed."""


def _as_list(arrays: NDArray[Any] | list[NDArray[Any]]) -> list[NDArray[Any]]:
    return arrays if isinstance(arrays, list) else [arrays]


@attrs.frozen(eq=False)
class Texture:
    """An image or a texel buffer for lavapipe, in Vulkan's words in lower case.

    `levels` is an array or a mip chain. An array's last axis holds the bytes of one texel, and its
    first holds the layers, if `view` has any: that is "buffer", "1d", "2d", "3d", "cube",
    "1d_array", "2d_array" or "cube_array".
    """

    levels: list[NDArray[Any]] = attrs.field(converter=_as_list)
    format: str
    view: str = "2d"
    storage: bool = False


@attrs.frozen
class Sampler:
    """A sampler for lavapipe, in Vulkan's words in lower case."""

    mag_filter: str = "nearest"
    min_filter: str = "nearest"
    mipmap: str = "nearest"
    address: tuple[str, str, str] = ("clamp_to_edge",) * 3
    border: str = "float_transparent_black"
    compare: str | None = None
    lod_bias: float = 0.0
    min_lod: float = 0.0
    max_lod: float = 1000.0
    unnormalized: bool = False


Opaque = Texture | Sampler | tuple[Texture, Sampler]


class Peer:
    """A process that holds one kernel at a time, with its buffers resident."""

    name: str
    package: str

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._arrays: dict[Any, NDArray[Any]] = {}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._output_start = 0
        self._process = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
        )
        try:
            self.version: str = self._answer()
        except PeerError as error:
            self.close()
            raise self._missing(f"it did not start ({error})") from None

    def load(self, *args: Any, **options: Any) -> object:
        """Compiles a kernel and copies its arguments in."""
        raise NotImplementedError

    def reset(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Gives these arrays' buffers the contents that they were loaded with."""
        chosen = set(map(id, arrays))
        self._call("reset", keys=[key for key, a in self._arrays.items() if id(a) in chosen])

    def dispatch(self) -> float:
        """Runs the kernel. Returns the seconds from submit to completion, by the peer's process."""
        return float(self._call("dispatch"))

    def repeat(self, count: int) -> list[float]:
        """The seconds of each of many dispatches, with nothing between them."""
        return list(self._call("repeat", count=count))

    def read(self) -> None:
        """Copies the buffers into the arrays that were loaded, except read-only ones."""
        for key, data in self._call("read").items():
            array = self._arrays[key]
            if array.flags.writeable:
                array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)

    def run(self, *args: Any, **options: Any) -> None:
        self.load(*args, **options)
        self.dispatch()
        self.read()

    @property
    def output(self) -> str:
        """What the peer has printed since the last `load`, such as Oclgrind's findings."""
        size = self._output_size() - self._output_start
        return os.pread(self._output.fileno(), size, self._output_start).decode(errors="replace")

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def finish(self) -> int:
        """Lets the process end by itself, and gives its exit status."""
        assert self._process.stdin
        self._process.stdin.close()
        return self._process.wait()

    def close(self) -> None:
        # A kernel may never end, and the process has nothing to save.
        self._process.terminate()
        with contextlib.suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)
        self._output.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, arrays: dict[Any, NDArray[Any]], **arguments: object) -> Any:
        if any(array.size == 0 for array in arrays.values()):
            raise PeerError(f"{self.name} has no empty buffers; give each at least one element")
        self._arrays, self._output_start = arrays, self._output_size()
        return self._call("load", buffers={k: a.tobytes() for k, a in arrays.items()}, **arguments)

    def _output_size(self) -> int:
        return os.fstat(self._output.fileno()).st_size

    def _call(self, method: str, **arguments: object) -> Any:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `_answer` reports the death
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
        return self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout
        try:
            succeeded, value = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            succeeded, value = False, f"its process ended with status {self._process.wait()}"
        if not succeeded:
            raise PeerError(f"{self.name}: {value}\n{self.output}".strip())
        return value

    def _missing(self, reason: str) -> PeerMissingError:
        return PeerMissingError(
            f"{self.name} is missing: {reason}; install {self.package} "
            '(.ci/install-oracles does) and run pip install -e ".[peers]"'
        )


class VulkanPeer(Peer):
    """The Vulkan driver that `manifest` names, with every core feature on and no shader cache.

    `robust` turns on robust buffer access. Its process is started under the command `wrapper`.
    """

    def __init__(
        self, manifest: Path, robust: bool, wrapper: Sequence[str] = (), **environment: str
    ) -> None:
        command = [*wrapper, *_driver("vulkan", *(["--robust"] if robust else []))]
        super().__init__(command, vulkan_environment(manifest) | environment)

    def offers(self, format: int, *, storage: bool = False) -> bool:
        """Whether an image may have this VkFormat. One that it lacks may crash it."""
        return bool(self._call("offers", format=format, storage=storage))

    def pipeline_cpu_seconds(self) -> float:
        """The CPU time that the last `load` spent in vkCreateComputePipelines."""
        return float(self._call("pipeline_cpu_seconds"))

    def load(
        self,
        spirv: bytes,
        buffers: Buffers,
        *,
        groups: Sizes,
        uniform_buffers: Buffers | None = None,
        images: Mapping[Binding, Opaque | list[Opaque]] | None = None,
        memory: Mapping[int, NDArray[Any]] | None = None,
        push_constants: bytes = b"",
        specialization: Mapping[int, bool | np.generic] | None = None,
        entry: str = "main",
        partially_bound: bool = False,
    ) -> float:
        """A key is a binding in set 0, or `(set, binding)`; an array of descriptors is a list.

        `images` holds textures, samplers, and pairs for combined image samplers.
        `memory` holds the arrays that pointers reach, by address. Lavapipe picks other addresses,
        so every aligned qword that lies in one of these ranges is taken to be a pointer.
        `partially_bound` is that flag on every binding, with which Intel's driver goes bindless.
        Returns the pipeline's compile time.
        """
        storage, uniform = _by_descriptor(buffers), _by_descriptor(uniform_buffers or {})
        constants = {
            identifier: _scalar_bytes(np.uint32(v) if isinstance(v, bool | np.bool_) else v)
            for identifier, v in (specialization or {}).items()
        }
        levels: dict[tuple[int, ...], NDArray[Any]] = {}
        textures, samplers = {}, {}
        for key, bound in _by_descriptor(images or {}).items():
            for part in bound if isinstance(bound, tuple) else [bound]:
                fields = attrs.asdict(part, recurse=False)
                if isinstance(part, Sampler):
                    samplers[key] = fields
                    continue
                levels |= {(*key, n): level for n, level in enumerate(part.levels)}
                textures[key] = fields
                fields["shapes"] = [level.shape[:-1] for level in fields.pop("levels")]
        return float(
            self._load(
                storage | uniform | levels | {(MEMORY, at): a for at, a in (memory or {}).items()},
                textures=textures,
                samplers=samplers,
                spirv=spirv,
                entry=entry,
                partially_bound=partially_bound,
                uniform_buffers=set(uniform),
                push_constants=push_constants,
                specialization=constants,
                groups=_three(groups),
            )
        )


class Lavapipe(VulkanPeer):
    """Mesa's Vulkan driver for CPUs. A version but 26 is refused, unless `any_version`."""

    name = "lavapipe"
    package = f"conda-forge's mesa-lavapipe {LAVAPIPE_MAJOR_VERSION}, with its bin folder on PATH"

    def __init__(self, *, robust: bool = False, any_version: bool = False) -> None:
        if not (manifest := _beside_path("share/vulkan/icd.d/lvp_icd*.json")):
            raise self._missing("no folder on PATH has ../share/vulkan/icd.d/lvp_icd*.json")
        super().__init__(manifest, robust, LP_NUM_THREADS=str(CORES))
        if not any_version and not re.match(rf"Mesa {LAVAPIPE_MAJOR_VERSION}\.", self.version):
            self.close()
            raise self._missing(f"{manifest} is {self.version}")


class Anv(VulkanPeer):
    """Mesa's Intel driver, 22 or 25, under `gen9sim exec` with these options."""

    name = "Mesa's Intel driver"
    package = "Debian's mesa-vulkan-drivers by .ci/install-mesa, with .oracles/bin on PATH"

    def __init__(self, version: int, *options: str, robust: bool = False) -> None:
        super().__init__(anv_manifest(version), robust, under_exec(*options))

    def _answer(self) -> Any:
        try:
            return super()._answer()
        except PeerError:
            self._process.terminate()  # its device may be lost, and it would fail all that follows
            self._process.wait()
            raise


class LocalMemory(int):
    """The argument for a `local` pointer: its size in bytes."""


class OpenCLImage(NamedTuple):
    """An image argument. Its `dim` is as in "2d_array", and its format is in OpenCL's words."""

    array: NDArray[Any]
    dim: str
    order: str
    type: str


class OpenCLSampler(NamedTuple):
    """A sampler argument, in OpenCL's words."""

    normalized: bool
    address: str
    filter: str


class OpenCLPeer(Peer):
    def load(
        self,
        source: str,
        name: str,
        args: Iterable[
            NDArray[Any] | np.generic | bytes | LocalMemory | OpenCLImage | OpenCLSampler
        ],
        *,
        groups: Sizes,
        workgroup_size: Sizes,
        options: str = "",
        in_place: bool = False,
        items: Sequence[int] | None = None,
        offset: Sequence[int] | None = None,
    ) -> None:
        """An array is a buffer; a numpy scalar or bytes (a vector, a struct) go by value.

        With `in_place`, buffers lie in the program's own pages, by CL_MEM_USE_HOST_PTR.
        `items` is a global size that cuts the last workgroups short, and `offset` the first id.
        """
        arrays, values, local_sizes, images, samplers = {}, {}, {}, {}, {}
        for position, argument in enumerate(args):
            if isinstance(argument, np.ndarray):
                arrays[position] = argument
            elif isinstance(argument, OpenCLImage):
                arrays[position] = argument.array
                images[position] = argument.array.shape[-2::-1], *argument[1:]
            elif isinstance(argument, OpenCLSampler):
                samplers[position] = (*argument,)
            elif isinstance(argument, LocalMemory):
                local_sizes[position] = int(argument)
            else:
                values[position] = _scalar_bytes(argument)
        dimensions = max(np.size(groups), np.size(workgroup_size))
        self._load(
            arrays,
            source=source,
            name=name,
            options=options,
            in_place=in_place,
            values=values,
            local_sizes=local_sizes,
            images=images,
            samplers=samplers,
            groups=_three(groups)[:dimensions],
            workgroup_size=_three(workgroup_size)[:dimensions],
            items=items,
            offset=offset,
        )

    def time_transfers(self, size: int, repeats: int) -> dict[str, float]:
        """The best seconds to write a buffer, to read it, and to copy as much within the host."""
        return dict(self._call("time_transfers", size=size, repeats=repeats))


class Pocl(OpenCLPeer):
    """The OpenCL compiler and runtime for CPUs."""

    name = "PoCL"
    package = "Debian's pocl-opencl-icd"

    def __init__(self) -> None:
        super().__init__(
            _driver("opencl", "Portable Computing Language"),
            {"POCL_MAX_PTHREAD_COUNT": str(CORES), "POCL_CPU_MAX_CU_COUNT": str(CORES)},
        )


class IntelRuntime(OpenCLPeer):
    """Intel's OpenCL runtime for GPUs, under `gen9sim exec` with these options."""

    name = "Intel's OpenCL runtime"
    package = "Debian's intel-opencl-icd"

    def __init__(self, *options: str) -> None:
        command = [*under_exec(*options), *_driver("opencl", "Intel(R) OpenCL HD Graphics")]
        super().__init__(command, {})


class Oclgrind(OpenCLPeer):
    """The OpenCL simulator, on all cores. `options` are its own, such as `--data-races`."""

    name = "Oclgrind"
    package = "Debian's oclgrind"

    def __init__(self, *options: str) -> None:
        if not shutil.which("oclgrind"):
            raise self._missing("oclgrind is not on PATH")
        super().__init__(
            ["oclgrind", "--num-threads", str(CORES), *options, *_driver("opencl", "Oclgrind")], {}
        )


def compile_glsl(source: str, target: str = "vulkan1.1") -> bytes:
    """A compute shader's SPIR-V, by glslang."""
    if not shutil.which("glslang"):
        raise PeerMissingError("glslang is not on PATH; .ci/install-oracles installs it")
    with tempfile.TemporaryDirectory() as folder:
        spirv = Path(folder, "shader.spv")
        command = ["glslang", "--stdin", "-S", "comp", "--target-env", target, "-o", str(spirv)]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise PeerError(f"glslang: {done.stdout}{done.stderr}")
        return spirv.read_bytes()


def compile_opencl(source: Path, width: int | None = None, options: str = "") -> bytes:
    """Skylake machine code for a file of OpenCL C, by Intel's ocloc, at a width or its own."""
    if not shutil.which("ocloc"):
        raise PeerMissingError("ocloc is not on PATH; .ci/install-oracles installs it")
    with tempfile.TemporaryDirectory() as folder:
        if width:
            forced = f"__attribute__((intel_reqd_sub_group_size({width}))) kernel void"
            text, source = source.read_text(), Path(folder, source.name)
            source.write_text(text.replace("kernel void", forced))
        command = ["ocloc", "compile", "-device", "skl", "-file", str(source.resolve())]
        command += ["-output", "kernel.bin", "-output_no_suffix"]
        command += ["-options", options] if options else []
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise PeerError(f"ocloc: {done.stdout}{done.stderr}")
        return Path(folder, "kernel.bin").read_bytes()


def under_exec(*options: str) -> list[str]:
    """The start of a command that runs a program on the simulated device."""
    return [sys.executable, "-c", "import _gen9sim; _gen9sim.main()", "exec", *options, "--"]


def anv_manifest(version: int) -> Path:
    if manifest := _beside_path(f"mesa-{version}/icd.json"):
        return manifest
    raise PeerMissingError(f"Mesa {version} is missing; install {Anv.package}")


def vulkan_environment(manifest: Path) -> dict[str, str]:
    """Makes a program use one driver, with any libraries that lie beside its manifest."""
    libraries = filter(None, (str(manifest.parent), os.environ.get("LD_LIBRARY_PATH")))
    return {
        "VK_DRIVER_FILES": str(manifest),
        "VK_ICD_FILENAMES": str(manifest),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
        "MESA_SHADER_CACHE_DISABLE": "true",
        "LD_LIBRARY_PATH": ":".join(libraries),
    }


def _beside_path(pattern: str) -> Path | None:
    """The first match in the parent of a folder on PATH: a driver has no program to find."""
    found = (m for folder in os.get_exec_path() for m in sorted(Path(folder).parent.glob(pattern)))
    return next((match.resolve() for match in found), None)


def _driver(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.drivers.{module}", *arguments]


def _three(sizes: Sizes) -> tuple[int, ...]:
    return (*map(int, np.atleast_1d(sizes)), 1, 1)[:3]


def _by_descriptor(buffers: Mapping[Binding, Any]) -> dict[tuple[int, ...], Any]:
    return {
        (*(key if isinstance(key, tuple) else (0, key)), element): array
        for key, arrays in buffers.items()
        for element, array in enumerate(_as_list(arrays))
    }


def _scalar_bytes(value: object) -> bytes:
    if isinstance(value, np.generic):
        return value.tobytes()
    if isinstance(value, bytes):
        return value
    raise TypeError(f"{value!r} has no size; write it as a numpy scalar, such as np.uint32(1)")
