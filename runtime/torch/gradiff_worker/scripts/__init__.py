"""Runs a user's own script for `gradiff check`."""
