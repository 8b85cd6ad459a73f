"""Tune a photograph to your taste by choosing the better of two, 25 times.

    python examples/photo.py [PHOTO]

It opens a page in your browser. Ctrl-C ends it, and saves your favourite at full size.
The photograph of a cup is by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0).
"""

import argparse
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import kpm

CUP = Path(__file__).parent / "data" / "coffee.jpg"
SPACE = {
    "exposure": (-1.5, 1.0),  # stops
    "contrast": (0.6, 1.6),
    "saturation": (0.2, 1.5),
    "warmth": (-1.0, 0.6),
}
TASTE = {"exposure": 0.3, "contrast": 1.25, "saturation": 0.7, "warmth": -0.5}


def develop(photo, exposure, contrast, saturation, warmth):
    """Exposure and warmth scale the light; contrast bends the tone curve about mid-grey."""
    gains = 2 ** (exposure + warmth * np.array([0.4, 0.0, -0.8]))
    tones = (np.linspace(0, 1, 256) * gains[:, None] ** (1 / 2.2)).clip(0, 1)
    tones = tones**contrast / (tones**contrast + (1 - tones) ** contrast)
    toned = photo.point((255 * tones).round().astype(int).ravel().tolist())
    return Image.blend(toned.convert("L").convert("RGB"), toned, saturation)


def distance(params):
    """From the simulated voter's taste, with each range counted as 1."""
    return np.linalg.norm([(params[n] - TASTE[n]) / (hi - lo) for n, (lo, hi) in SPACE.items()])


def simulate(study, votes, seed):
    """A voter who prefers what is nearer to TASTE, and sometimes errs on a close call."""
    rng = np.random.default_rng(seed)
    for _ in range(votes):
        query = study.ask()
        lead = distance(query.other) - distance(query.params) + rng.normal(0, 0.03)
        study.tell(query, "a" if lead > 0 else "b")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", nargs="?", type=Path, default=CUP)
    parser.add_argument("--votes", type=int, default=25)
    parser.add_argument("--port", type=int, default=0, help="by default, a free one")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--simulate", action="store_true", help="a simulated voter, and no page")
    options = parser.parse_args(arguments)
    try:
        photo = ImageOps.exif_transpose(Image.open(options.photo)).convert("RGB")
    except OSError as error:
        parser.error(str(error))
    preview = photo.copy()
    preview.thumbnail((800, 800))

    study = kpm.Study(SPACE, kpm.Duel(), goal="best", seed=options.seed)
    folder = tempfile.TemporaryDirectory()

    def save(params, path):
        develop(photo, **params).save(path, quality=95, icc_profile=photo.info.get("icc_profile"))
        return path

    def render(params):
        """Votes are on small previews. The final favourite, which the page can save, is whole."""
        if len(study.observations) >= options.votes and params == study.best().params:
            return save(params, Path(folder.name, "favourite.jpg"))
        return develop(preview, **params)

    if options.simulate:
        simulate(study, options.votes, options.seed)
    else:
        kpm.serve(
            study,
            render=render,
            title="Which photograph looks better?",
            budget=options.votes,
            port=options.port,
            browser=True,
        )
    folder.cleanup()
    if not study.observations:
        return None

    best = study.best().params
    names = (Path(f"{options.photo.stem}-tuned-{n}.jpg") for n in count(1))
    out = save(best, next(name for name in names if not name.exists()))
    print(f"\nSaved {out}:", ", ".join(f"{name} {value:.2f}" for name, value in best.items()))
    return best


if __name__ == "__main__":
    main()
