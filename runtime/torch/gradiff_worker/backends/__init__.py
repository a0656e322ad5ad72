"""What the worker knows about each `torch.compile` backend, and what it sets up for one."""
