"""The IR of gen9sim: programs, builders, the structural validator and the text form."""

from ir.blocks import (
    Block,
    Branch,
    Edge,
    EndThread,
    Function,
    Jump,
    LoopMerge,
    Return,
    SelectionMerge,
    Unreachable,
)
from ir.build.builder import Builder
from ir.build.kernel.builder import KernelBuilder
from ir.build.python.kernel import kernel
from ir.declarations import PayloadLayout, PayloadValue, VirtualRegister
from ir.device import DeviceInfo
from ir.errors import BuildError, Diagnostic, Error, ParseError, UnsupportedError, ValidationError
from ir.float_mode import FloatMode
from ir.graph.builder import GraphBuilder
from ir.graph.model import Graph, TensorArrayType, TensorType
from ir.instruction import ConditionalModifier, Instruction, Predicate
from ir.location import Location
from ir.message import Message, MessageKind
from ir.operands import (
    BUFFERS,
    MEMORY,
    Arf,
    ArfName,
    FlagImm,
    Format,
    Grf,
    Imm,
    Indirect,
    Null,
    PhysicalFlag,
    Region,
    Span,
    Surface,
    Symbol,
    VFlag,
    VReg,
)
from ir.ordering import Ordering, Semantics
from ir.passes.base import Pass, Pipeline
from ir.passes.inline import inline_calls
from ir.passes.width import with_width
from ir.program import Program, Property
from ir.spirv.graph_reader import graph_from_spirv
from ir.spirv.translate import from_spirv
from ir.spirv.validation import validate_spirv
from ir.text.parser import parse
from ir.types import Type, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from ir.validation import validate
from ir.version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "BUFFERS",
    "MEMORY",
    "Arf",
    "ArfName",
    "Block",
    "Branch",
    "BuildError",
    "Builder",
    "ConditionalModifier",
    "DeviceInfo",
    "Diagnostic",
    "Edge",
    "EndThread",
    "Error",
    "FlagImm",
    "FloatMode",
    "Format",
    "Function",
    "Graph",
    "GraphBuilder",
    "Grf",
    "Imm",
    "Indirect",
    "Instruction",
    "Jump",
    "KernelBuilder",
    "Location",
    "LoopMerge",
    "Message",
    "MessageKind",
    "Null",
    "Ordering",
    "ParseError",
    "Pass",
    "PayloadLayout",
    "PayloadValue",
    "PhysicalFlag",
    "Pipeline",
    "Predicate",
    "Program",
    "Property",
    "Region",
    "Return",
    "SelectionMerge",
    "Semantics",
    "Span",
    "Surface",
    "Symbol",
    "TensorArrayType",
    "TensorType",
    "Type",
    "Unreachable",
    "UnsupportedError",
    "VFlag",
    "VReg",
    "ValidationError",
    "VirtualRegister",
    "f16",
    "f32",
    "f64",
    "from_spirv",
    "graph_from_spirv",
    "i8",
    "i16",
    "i32",
    "i64",
    "inline_calls",
    "kernel",
    "parse",
    "u8",
    "u16",
    "u32",
    "u64",
    "validate",
    "validate_spirv",
    "with_width",
]
