"""Rank 24 prompts with a judge who is paid by the call, and stop when the order is good enough.

The judge is a plain function. This one is simulated: it gives the same answer whenever it is asked
the same question, as a language model does at temperature 0. Put a call of your own in its place.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from random import Random

import pandas as pd
from scipy.special import expit

import kpm

ROLES = {"": 0.0, "You are an editor. ": 0.6, "You are a comedian. ": -1.0}
TASKS = {"Summarise the text.": 0.0, "List the text's three main claims.": 0.8}
STYLES = {"": 0.0, " Use plain words.": 0.5, " Quote the source.": 1.2, " Be exhaustive.": -0.7}
"""The parts of a prompt, with what each is worth to the simulated judge."""

parts = list(product(ROLES, TASKS, STYLES))
quality = {"".join(each): ROLES[each[0]] + TASKS[each[1]] + STYLES[each[2]] for each in parts}


def judge(a: str, b: str) -> float:
    """The probability that prompt a gives the better summary. "a", "b" or "tie" would also do."""
    quirk = Random(min(a, b) + max(a, b)).gauss(0, 0.5) * (1 if a < b else -1)
    return float(expit(2 * (quality[a] - quality[b] + quirk)))


# Any columns can be the features, such as the hundreds of numbers of each prompt's embedding.
features = pd.DataFrame(parts, index=list(quality), columns=["role", "task", "style"])
study = kpm.Study(kpm.Items(features.astype("category")), kpm.Duel(), goal="ranking", seed=0)
with ThreadPoolExecutor(8) as pool:
    study.optimize(
        lambda query: judge(query.params["item"], query.other["item"]),
        budget=80,
        executor=pool,
        tolerance=0.3,
    )

table = study.ranking()[["mean", "rank_low", "rank_high"]]
table["true rank"] = pd.Series(quality).rank(ascending=False, method="min").astype(int)
print(f"{len(study.observations)} calls, where all pairs would take {24 * 23 // 2}")
print(table.head(8).round(2).rename_axis(None).to_string())
