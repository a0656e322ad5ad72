"""Replays a captured compiled call, whole or in pieces, to judge it and find its fault."""
