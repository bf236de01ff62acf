"""Gen9 machine code: its instructions, bits, text and control flow, and instruction selection."""
