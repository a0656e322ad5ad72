"""The wheel's launcher. gradiff is a program, and has no Python API."""
