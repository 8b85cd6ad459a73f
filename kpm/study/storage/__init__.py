"""The database, the history of queries in it, and the lock of a running `optimize`."""
