"""SPIR-V: reading modules, their function rules, and translation to programs."""
