"""Couple a beam into a fibre with four knobs, a near and a far camera, and a power meter."""

import numpy as np

import kpm

machine = kpm.problems.Steering.random(seed=0, knobs=4, mounted=True)  # stands in for yours
rng = np.random.default_rng(0)

# How far each knob moves the spot: x and y on the near camera, then on the far one.
response = np.kron([[1.0, 0.4], [0.5, 1.0]], np.eye(2)) / 1.2
turns = np.linalg.inv(response)  # each row moves one of those, and leaves the other three
pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 40)] * 2, indexing="ij"), -1)

study = kpm.Study(
    dict.fromkeys(["k1", "k2", "k3", "k4"], (-1, 1)),
    [
        kpm.Value(),
        kpm.Screen(pixels @ turns[:2], name="near", calibration=0.1),
        kpm.Screen(pixels @ turns[2:], name="far", calibration=0.1),
    ],
    seed=0,
)

for _ in range(12):
    query = study.ask()
    study.tell(query, machine.measure(query, rng))  # a number, or a 40 x 40 image
    print(f"Round {query.id:2}: {query.feedback:5} earned {machine.reward(query):.2f}")

best = study.best()
print(f"Power {best.mean:.2f} ± {best.std:.2f}, truly {machine.power(best.params):.2f}", best.note)
