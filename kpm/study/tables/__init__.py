"""Tables in and out: files, cells and columns."""
