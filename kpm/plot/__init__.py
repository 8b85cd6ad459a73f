"""Pictures of a study. Each draws on the Matplotlib axes that it is given, and returns them."""

from kpm.plot.charts import gap, progress, ranking, relevance, tradeoff
from kpm.plot.maps import posterior, slices
from kpm.plot.page import report

__all__ = ["gap", "posterior", "progress", "ranking", "relevance", "report", "slices", "tradeoff"]
