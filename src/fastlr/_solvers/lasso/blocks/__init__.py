"""The group lasso and the multi-task lasso: the penalty with its coefficients in blocks."""
