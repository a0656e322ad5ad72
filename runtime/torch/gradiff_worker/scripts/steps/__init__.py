"""Reports what a script does as steps: one for each compiled call and each backward pass."""
