"""From a fit to the next query or an answer: goals, regions, and the one loop."""

from kpm.search.goals import Goal, Optimum
from kpm.search.ranks import Ranking, Top
from kpm.search.region import Region

__all__ = ["Goal", "Optimum", "Ranking", "Region", "Top"]
