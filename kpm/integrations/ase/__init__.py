"""Relaxing atoms in ASE."""

from kpm._extras import require

require("ase", "molecules")

from kpm.integrations.ase.features import InverseDistances, PairSums  # noqa: E402
from kpm.integrations.ase.optimizer import KPMin  # noqa: E402

__all__ = ["InverseDistances", "KPMin", "PairSums"]
