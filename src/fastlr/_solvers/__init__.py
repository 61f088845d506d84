"""Arrays in, small result records out. This layer picks the route and owns the threads."""
