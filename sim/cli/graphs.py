"""What `gen9sim run` is given for a graph module: its constants, inputs and files to save."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import click
import numpy as np

import ir
from ir.graph.model import TensorType
from ir.spirv.module import Module
from sim.cli.arguments import SAVE, keyed_texts, read_array
from sim.cli.launching import LaunchOptions
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array
from sim.tools.graphs.interface import Key, Ports


def read_graph(module: Module, launch: LaunchOptions, constants: Iterable[str]) -> ir.Graph:
    for option, is_given in {
        "--groups": launch.groups not in (None, [1]),
        "--workgroup-size": launch.workgroup_size,
        "--push-constants": launch.push_constants,
        "--spec": launch.shader.specialization,
    }.items():
        if is_given:
            raise click.UsageError(f"{option} is for kernels, and {launch.kernel} is a graph")
    arrays = {}
    for id, text in keyed_texts(constants, "--constant ID=FILE.npy").items():
        if not isinstance(id, int):
            raise ArgumentError(f"{id!r} is not a constant's id; write --constant 0=FILE.npy")
        arrays[id] = read_array(f"constant {id}", text)
    return ir.graph_from_spirv(module, entry=launch.shader.entry, constants=arrays)


def read_inputs(inputs: Ports, pairs: Iterable[str]) -> dict[Any, Any]:
    """In a file, an array of tensors is one array with an extra first axis."""
    values = {}
    for given, text in keyed_texts(pairs, "BINDING=FILE.npy").items():
        port = inputs.ports[inputs.keys.index(inputs.key_for(given))]
        array = read_array(port.name, text)
        values[given] = array if isinstance(port.type, TensorType) else list(np.atleast_1d(array))
    return values


def spelled(key: Key) -> str:
    """As the command line has it."""
    return ":".join(map(str, key)) if isinstance(key, tuple) else str(key)


def saved_outputs(outputs: Ports, pairs: Iterable[str]) -> list[tuple[str, str]]:
    return [(spelled(outputs.key_for(key)), text) for key, text in keyed_texts(pairs, SAVE).items()]


def stacked(outputs: dict[Key, Any]) -> dict[str, Array]:
    return {spelled(key): np.asarray(value) for key, value in outputs.items()}
