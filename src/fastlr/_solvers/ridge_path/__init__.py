"""Cross-validated ridge regression. `search` is the way in; the other modules each serve one shape of X."""
