"""The hook, in a package of its own because the cache is keyed by that package's source."""
