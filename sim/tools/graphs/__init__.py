"""Runs lowered tensor graphs, node by node, through `sim.run`."""
