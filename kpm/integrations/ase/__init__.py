"""Relaxing atoms in ASE."""

from kpm.integrations.ase.features import InverseDistances, PairSums

__all__ = ["InverseDistances", "PairSums"]
