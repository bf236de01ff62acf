"""Facts about programs that passes and the simulator share."""
