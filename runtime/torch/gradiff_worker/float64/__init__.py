"""The float64 runs, which show how far rounding alone can move each result of an eager run."""
