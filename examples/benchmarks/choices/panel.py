"""A panel of 12 with 3 who click at random, against its 9 honest voters alone, by final regret.

    python -m examples.benchmarks.choices.panel

The simulated voters take turns, and each answers as many duels. The honest ones share one taste,
and add Gumbel noise of 0.1 to each option. The problems are those of the duel benchmark.
"""

import argparse
from collections import Counter

import numpy as np

import kpm
from examples.benchmarks.choices import people
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Function

PANEL = [f"{'clicker' if seat % 4 == 2 else 'honest'}{seat:02}" for seat in range(12)]
HONEST = [voter for voter in PANEL if voter.startswith("honest")]
METHODS = {"honest": (HONEST, True), "named": (PANEL, True), "unnamed": (PANEL, False)}
"""Who votes, and whether the study is told their names."""


def play(u: Function, voters: list[str], named: bool, turns: int, seed: int) -> kpm.Study:
    study, rng = people.study_of(u, kpm.Duel(), seed, "best"), np.random.default_rng([seed, 1])
    for voter in voters * turns:
        query = study.ask(voter=voter if named else None)
        shown = rng.permutation(2)
        order = people.order(u, people.points_of(query), rng) if voter in HONEST else None
        study.tell(query, "ab"[rng.integers(2) if order is None else order[0]], shown=shown)
    return study


def main(arguments: list[str] | None = None) -> None:
    problems = FUNCTIONS | MORE_FUNCTIONS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--problems", nargs="+", choices=problems, default=list(FUNCTIONS))
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--turns", type=int, default=10, help="duels for each voter")
    options, runs, seats, flagged = parser.parse_args(arguments), [], Counter(), Counter()
    for seed in range(options.first, options.first + options.seeds):
        for name in options.problems:
            for method in options.methods:
                (voters, named), u = METHODS[method], problems[name]
                study = play(u, voters, named, options.turns, seed)
                regret, note = people.regret(u, study), study.best().note
                runs.append({"method": method, "problem": name, "seed": seed, "regret": regret})
                print(f"{method} {name} {seed}: {regret:.4f} {note}", flush=True)
                for voter in voters if named else ():
                    seats[role := "honest voters" if voter in HONEST else "clickers"] += 1
                    flagged[role] += voter in note
    print(f"\nFinal regret\n{people.table(runs).to_string()}")
    for role, count in seats.items():
        print(f"The note named {flagged[role]} of {count} {role}.")


if __name__ == "__main__":
    main()
