"""Align a simulated laser, deciding each round whether the screen is worth its downtime."""

import numpy as np

import kpm

beam = kpm.problems.Laser.random(seed=0)  # stands in for the machine
rng = np.random.default_rng(0)
target = [(x, y) for x in (-0.5, 0, 0.5) for y in (-0.5, 0, 0.5)]

study = kpm.Study(
    {"x": (-1, 1), "y": (-1, 1)},
    objective=kpm.Stencil(target),  # the power: the mean intensity over the target
    feedback=[kpm.Value(name="run", noise=0.3), kpm.Screen(target, noise=0.05)],
    seed=0,
)

lost = 0.0
for _ in range(40):
    query = study.ask()
    if query.feedback == "screen":  # production stops, and nine intensities are read
        print(f"Round {query.id}, screen. {query.reason}")
        study.tell(query, rng.normal(beam.screen(query.params), 0.05))
        lost += beam.best_power
    else:
        study.tell(query, rng.normal(beam.power(query.params), 0.3))
        lost += beam.regret(query.params)

best = study.best()
print("Found x = {x:.2f}, y = {y:.2f}".format(**best.params), f"with power {best.mean:.2f}")
print(
    "True  x = {x:.2f}, y = {y:.2f}".format(**beam.best_params), f"with power {beam.best_power:.2f}"
)
print(f"Lost {lost / beam.best_power:.1f} rounds' worth of power in 40")
print("Report:", kpm.plot.report(study, "laser.html"))
