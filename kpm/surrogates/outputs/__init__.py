"""Several outputs under a known objective."""
