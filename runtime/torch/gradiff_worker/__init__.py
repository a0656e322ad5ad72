"""The part of gradiff that must run inside PyTorch.

The binary carries this package, writes it to a temporary folder and calls `launcher.main`. A worker
executes source and reports what it saw, and the binary makes every decision.

The launcher imports parts of this package before PyTorch, so no `__init__.py` imports anything.
"""
