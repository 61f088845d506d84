"""One class per public call: how each library makes it, and how the answer is judged."""
