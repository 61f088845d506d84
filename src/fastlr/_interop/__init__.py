"""scikit-learn and Dask, which are imported on first use."""
