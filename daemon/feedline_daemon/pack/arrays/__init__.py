"""Sources whose records are the rows of arrays: .npy, .npz and HDF5."""
