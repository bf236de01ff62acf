"""The barrier hook and the arrays that it fills. Its cache key is this package's source."""
