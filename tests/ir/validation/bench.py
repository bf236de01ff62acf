"""A small valid kernel for tests to spoil."""

import attrs

import ir

ZERO, ONE = ir.Imm.of(0), ir.Imm.of(1)
TRUE = ir.FlagImm(True)


class Bench(ir.Builder):
    """Its entry block writes `u`, `f` and `flag`. `finish` ends each block that is left open."""

    def __init__(self, *, bare=False, **options):
        super().__init__(**{"workgroup_size": 8, **options})
        self.changes = {}
        self.unended = set()
        self.entry = self.add_block("entry")
        if bare:
            return
        self.buffer = self.add_buffer("data", ir.u32)
        self.u, self.f = self.add_register(ir.u32, "u"), self.add_register(ir.f32, "f")
        self.flag = self.add_flag()
        for item in (self.u, self.f, self.flag):
            self.op("undef", item)

    def op(self, *args, **controls):
        self.emit(self.entry, *args, **controls)

    def end(self, terminator):
        self.set_terminator(self.entry, terminator)

    def jump(self, parameters, arguments):
        self.end(ir.Jump(ir.Edge(self.add_block("next", parameters), arguments)))

    def function(self, name="g", parameters=(), result_types=(), values=(), calls=()):
        symbol = self.add_function(name, result_types)
        body = self.add_block(f"{name}_body", parameters, function=symbol)
        for callee in calls:
            self.emit(body, "call", (), ir.Symbol(callee))
        self.set_terminator(body, ir.Return(values))
        return symbol

    def send(self, message, payload, response=0, **controls):
        """A message whose spans have these lengths."""
        result = ir.Span(ir.Grf(20, ir.u32), response) if response else ir.Null()
        span = ir.Span(ir.Grf(10, ir.u32), payload)
        self.op("surface_message", result, ir.Surface(0), message, span, ir.Null(), **controls)

    def lowered(self, properties):
        self.properties = properties
        return self

    def layout(self, **entries):
        self.payload = ir.PayloadLayout(**entries)

    def change(self, **fields):
        """Sets fields of the program that no builder call can spoil."""
        self.changes.update(fields)

    def finish(self):
        for block in super().finish().all_blocks():
            if block.terminator is None and block.name not in self.unended:
                self.set_terminator(block.name, ir.EndThread())
        return attrs.evolve(super().finish(), **self.changes)


def built(spoil, **options):
    """`spoil` edits the bench that it is given, or returns another."""
    bench = Bench(**options)
    other = spoil(bench)
    return (other if isinstance(other, Bench) else bench).finish()


def diagnostics(program, validate=ir.validate, *args):
    try:
        validate(program, *args)
    except ir.ValidationError as error:
        assert error.diagnostics
        return error.diagnostics
    return ()


def codes(program, validate=ir.validate, *args):
    return [diagnostic.code for diagnostic in diagnostics(program, validate, *args)]


def cases(table):
    """The pairs of a dict from a code to several ways of tripping it."""
    return [(code, spoil) for code, spoilers in table.items() for spoil in spoilers]
