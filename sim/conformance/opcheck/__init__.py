"""Checks every opcode, at every type and width and on every engine, against `sim.reference`."""
