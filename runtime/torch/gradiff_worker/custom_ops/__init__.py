"""Finds valid calls of the user's own `torch.library` ops, and checks what those ops declare."""
