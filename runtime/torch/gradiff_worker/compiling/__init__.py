"""Patches to `torch.compile` that switch it on and off, watch its work and speed it up."""
