"""Reads tensors, global state and exceptions out of PyTorch, and turns them into messages."""
