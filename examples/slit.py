"""Get a beam through a slit with seven magnets, a meter, and a screen that stops the beam.

The beam line is simulated by Cheetah. Run this from a clone, as `python -m examples.slit`.
"""

import kpm
from examples.benchmarks.beam_line import OUTPUTS, BeamLine, transmission

line = BeamLine("slit", seed=100)  # stands in for yours

study = kpm.Study(
    line.knobs,
    [kpm.Value(), kpm.Outputs(OUTPUTS, noise=0.01, invasive=True, name="screen")],
    objective=transmission,  # a torch function of the beam's position and size
    start=dict(zip(line.knobs, line.start, strict=True)),
    seed=0,
)

for _ in range(30):
    query = study.ask()
    read = line.screen if query.feedback == "screen" else line.meter
    study.tell(query, read(line.point(query.params)))
    print(f"Round {query.id:2}: {query.feedback:6} delivered {1 - line.losses[-1]:.2f}")

best = study.best()
truth = line.share(line.point(best.params))
print(f"Transmission {best.mean:.2f} ± {best.std:.2f}, truly {truth:.2f}", best.note)
