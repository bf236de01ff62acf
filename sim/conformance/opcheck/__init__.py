"""Operation validation: every opcode, type, width and engine against `sim.reference`."""
