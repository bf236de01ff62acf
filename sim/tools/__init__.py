"""Tools that watch or repeat a run: checks, the debugger, profiles, widths and graphs."""
