"""Problems, workloads and the way they are measured, shared by the benchmarks and the sweep."""
