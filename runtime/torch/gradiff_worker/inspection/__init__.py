"""Reads the installed compiler's settings, rewrite patterns and source lines for the search."""
