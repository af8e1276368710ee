"""Turn a dataset into one HDF5 store, and read scenes from it or from files."""
