"""The interpreter and the native engine, which run lane IR, and what they share."""
