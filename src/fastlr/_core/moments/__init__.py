"""Tables of moments: reading them from rows, adding them up, and solving them."""
