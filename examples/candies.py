"""Find the favourite among 85 candies in 60 duels, far too few to compare them all.

    python examples/candies.py PATH_OR_URL

The table is FiveThirtyEight's "The Ultimate Halloween Candy Power Ranking" (CC BY 4.0), whose URL
is in data/README.md. The voter is simulated from its win rates.
The study sees only what each candy is made of, so it learns about those that it never offers.
"""

import sys

import numpy as np
import pandas as pd

import kpm

if len(sys.argv) != 2:
    sys.exit(__doc__)
candies = pd.read_csv(sys.argv[1], index_col=0)
rate = candies.pop("winpercent")
odds = rate / (100 - rate)
rng = np.random.default_rng(0)


def vote(query):
    """A Bradley-Terry voter, for whom a candy's strength is its odds of winning."""
    a, b = odds[query.params["item"]], odds[query.other["item"]]
    return "a" if rng.random() < a / (a + b) else "b"


study = kpm.Study(kpm.Items(candies), kpm.Duel(), goal="best", seed=0)
study.optimize(vote, budget=60)

liking = study.predict([{"item": name} for name in candies.index])
table = pd.DataFrame({"liking": liking.mean, "±": liking.std, "win rate": rate})
table["true rank"] = rate.rank(ascending=False).astype(int)
print(table.nlargest(5, "liking").round(2).rename_axis(None))
print("Report:", kpm.plot.report(study, "candies.html"))
