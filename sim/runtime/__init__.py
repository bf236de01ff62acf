"""What a run needs around an engine.

`running` has `sim.run`. It makes a `launch` from a `prepared` kernel and the arguments that
`binding` has checked, and chooses an engine. `dispatch` spreads the workgroups over host threads,
and `outcome` turns the engine's report into an error or a warning.
"""
