"""From results to a fitted model: readings, scaling, the fitter and its immutable fits."""
