"""The model of rounding error that the float64 runs apply. docs/oracle.md gives its reasons."""
