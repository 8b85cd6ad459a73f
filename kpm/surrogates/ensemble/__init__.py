"""The models of a study, how each is kept up to date, and how they are weighed."""
