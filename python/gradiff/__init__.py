"""This package only starts the gradiff binary. gradiff has no Python API."""
