"""Runs the compute parts of Amber's two script formats, AmberScript and VkScript."""
