"""Finite partial monitoring games: write one down, classify it, and play it."""

from kpm.acquisition import Greedy
from kpm.games import catalogue
from kpm.games.baselines import ExploreThenCommit, Thompson
from kpm.games.contexts import ContextualGame, ContextualIDS
from kpm.games.kernel import KernelGame
from kpm.games.linear import LinearGame
from kpm.games.matrix import MatrixGame
from kpm.games.play import Player, Simulation, simulate
from kpm.games.structure.classification import Classification

__all__ = [
    "Classification",
    "ContextualGame",
    "ContextualIDS",
    "ExploreThenCommit",
    "Greedy",
    "KernelGame",
    "LinearGame",
    "MatrixGame",
    "Player",
    "Simulation",
    "Thompson",
    "catalogue",
    "simulate",
]
