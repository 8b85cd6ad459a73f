"""Tune a twelve-band equaliser to your taste by choosing the better of two sounds, 60 times.

    python examples/equaliser.py

It opens a page in your browser. Ctrl-C ends it, and prints your favourite gains.
"""

import argparse

import numpy as np

import kpm

RATE = 32_000
BANDS = np.geomspace(80, 10_000, 12).round()  # Hz
SPACE = {f"{band:.0f} Hz": (-9.0, 9.0) for band in BANDS}  # dB
TASTE = np.array([6, 5, 2, -2, -5, -4, 0, 3, 5, 1, -3, -6])


def strum():
    """Two seconds of a chord on six plucked strings."""
    t, sound = np.arange(2 * RATE) / RATE, np.zeros(2 * RATE)
    for string, pitch in enumerate([82.4, 123.5, 164.8, 207.7, 246.9, 329.6]):
        age = (t - 0.08 * string).clip(0)
        for n in range(1, int(12_000 / pitch)):
            sound += np.sin(2 * np.pi * n * pitch * age) * np.exp(-age * (2 + n / 10)) / n
    return sound


def equalise(sound, params):
    """With these gains, and always at the same level, since the louder of two tends to win."""
    hertz = np.fft.rfftfreq(len(sound), 1 / RATE).clip(1)
    decibels = np.interp(np.log(hertz), np.log(BANDS), [params[name] for name in SPACE])
    shaped = np.fft.irfft(np.fft.rfft(sound) * 10 ** (decibels / 20))
    return RATE, (0.04 * shaped / shaped.std()).clip(-1, 1)


def distance(params):
    """From the simulated listener's taste, in dB. A gain that all bands share cannot be heard."""
    return np.std([params[name] for name in SPACE] - TASTE)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--votes", type=int, default=60)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--simulate", action="store_true", help="a simulated listener, and no page")
    options = parser.parse_args(arguments)

    study = kpm.Study(SPACE, kpm.Duel(), goal="best", seed=options.seed)
    if options.simulate:
        rng = np.random.default_rng(options.seed)
        for _ in range(options.votes):
            query = study.ask()
            lead = distance(query.other) - distance(query.params) + rng.normal(0, 0.2)
            study.tell(query, "a" if lead > 0 else "b")
    else:
        sound = strum()
        kpm.serve(
            study,
            render=lambda params: equalise(sound, params),
            title="Which sounds better?",
            budget=options.votes,
            port=0,
            browser=True,
        )
    if not study.observations:
        return None
    best = study.best().params
    print("", *(f"{name:>8} {gain:+5.1f} dB" for name, gain in best.items()), sep="\n")
    return best


if __name__ == "__main__":
    main()
