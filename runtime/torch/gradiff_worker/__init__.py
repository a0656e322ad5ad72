"""The part of gradiff that must run inside PyTorch.

It executes source and reports what it saw. Every decision is made on the C++ side.
"""
