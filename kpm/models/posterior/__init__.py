"""Conditioning at fixed hyperparameters: the process, and a solver for each size of data."""
