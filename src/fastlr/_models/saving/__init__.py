"""Pickles and files, which hold one and the same versioned state."""
