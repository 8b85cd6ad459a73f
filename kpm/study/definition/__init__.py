"""A study's settings as they are stored, and how two of them differ."""
