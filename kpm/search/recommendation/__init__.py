"""What a study has learned: its recommendation, its predictions, and the doubt about them."""
