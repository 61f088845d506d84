"""Many small fits at once: one for each group of rows, or for each rolling window."""
