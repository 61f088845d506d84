"""Users' objects become checked arrays, parameters and folds here, once."""
