"""From a fit to the next query, and to the recommendation."""
