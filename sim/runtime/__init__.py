"""What a run needs around an engine: arguments, the launch, threads, hooks and errors."""
