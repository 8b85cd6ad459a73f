"""What can be learned in a game: its cells, what its actions observe, and its regime."""
