"""Runs the programs that gradiff generates, for `fuzz`, `replay` and `reduce`."""
