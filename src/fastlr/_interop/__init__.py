"""scikit-learn, Dask and saved models. Optional packages are imported on first use."""
