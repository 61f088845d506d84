"""Full-batch and stochastic gradient descent."""
