"""Runs hand-written lane code on the interpreter, with no lowering or dispatcher between."""

import numpy as np

from ir.declarations import Buffer
from ir.types import u32
from sim.engines import interpreter
from sim.engines.abi import Control, Report
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, Space, SpaceKind, Var

OUT = Space(SpaceKind.BUFFER, 0, 0, "out")


class Draft:
    """An op's origin is its position among all ops and exits."""

    def __init__(self, width=8, invocations=None):
        self.width, self.invocations = width, invocations or width
        self.variables, self.blocks, self.ops = [], [], []
        self.origin = -1

    def variable(self, type=u32, lanes=None):
        self.variables.append(Var(len(self.variables), type, lanes or self.width))
        return self.variables[-1]

    def do(self, name, result, *args, **fields):
        self.origin += 1
        args = tuple(Const(a, u32, self.width) if isinstance(a, int) else a for a in args)
        self.ops.append(Op(lir.OPCODES[name], result, args, self.origin, **fields))
        return result

    def value(self, name, *args, type=u32, **fields):
        return self.do(name, self.variable(type), *args, **fields)

    def output(self, value):
        self.do("store", None, self.value("mul", self.value("global_id"), 4), value, space=OUT)

    def close(self, exit=Exit.END, *targets_and_condition):
        self.origin += 1
        steps = len(self.ops) + 1
        self.blocks.append(Block(tuple(self.ops), steps, exit, self.origin, *targets_and_condition))
        self.ops = []

    def kernel(self, shared_bytes=0, private_bytes=0, register_bytes=0):
        return Kernel(
            blocks=tuple(self.blocks),
            variables=tuple(self.variables),
            width=self.width,
            workgroup_size=(self.invocations, 1, 1),
            buffers=(Buffer("out", None, 0),),
            shared_bytes=shared_bytes,
            private_bytes=private_bytes,
            private_channels=self.width,
            register_bytes=register_bytes,
            width_matters=True,
            origins=(),
        )


def control_for(out, groups=1, step_limit=1 << 40):
    control = np.zeros(Control.BUFFERS + 2, np.int64)
    control[[Control.STEP_LIMIT, Control.END_GROUP, Control.CHUNK]] = step_limit, groups, 3
    control[Control.GROUPS :][:3] = groups, 1, 1
    control[Control.BUFFERS :] = out.ctypes.data, out.nbytes
    return control


def work(kernel, control):
    report = np.zeros(Report.SIZE, np.int64)
    interpreter.InterpretedKernel(kernel).worker(control)(report)
    return report


def launch(kernel, groups=1, **options):
    out = np.zeros(kernel.invocations * groups, np.uint32)
    return out, work(kernel, control_for(out, groups, **options))


def squares():
    draft = Draft()
    index = draft.value("global_id")
    draft.output(draft.value("mul", index, index))
    draft.close()
    return launch(draft.kernel())[0].tolist()
