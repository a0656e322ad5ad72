"""Finds calls that ops without a declaration accept, and describes them for the generator."""
