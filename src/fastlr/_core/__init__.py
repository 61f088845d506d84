"""What every solver builds on: the data, its operator and its moments; threads, tolerances and linear algebra."""
