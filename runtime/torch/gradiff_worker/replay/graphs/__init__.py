"""Captures the graphs that Dynamo gives to a backend, and cuts them into pieces."""
