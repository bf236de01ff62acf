"""A width report as one HTML page that needs no other file."""

from sim.tools.widths.page.document import render

__all__ = ["render"]
