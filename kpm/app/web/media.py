"""What a render function returns, as something that the page can show.

Images and sounds travel inside the reply as data URLs, so no request ever names a file.
"""

from __future__ import annotations

import base64
import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kpm._checks import count, short

MAX_BYTES = 20 * 2**20

RATES, CHANNELS = (3_000, 384_000), 8
"""The samples a second, and the most channels, that browsers play."""

FORMATS = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "avif": "image/avif",
    "svg": "image/svg+xml",
    "wav": "audio/wav",
    "mp3": "audio/mpeg",
    "ogg": "audio/ogg",
    "flac": "audio/flac",
    "m4a": "audio/mp4",
}


class Encoded(NamedTuple):
    """The bytes of an image or a sound in one of `FORMATS`."""

    data: bytes
    format: str


def show(thing: Any) -> dict[str, str]:
    """Its `type` ("text", "image" or "audio"), its `format`, and as `content` text or a URL."""
    if isinstance(thing, str):
        _check_size("the text", len(thing))
        return {"type": "text", "format": "txt", "content": thing}
    data, format = _encode(thing)
    _check_size(f"the {format}", len(data))
    url = f"data:{FORMATS[format]};base64,{base64.b64encode(data).decode()}"
    return {"type": FORMATS[format].partition("/")[0], "format": format, "content": url}


def file_format(path: Path) -> str:
    """The format of a file, having checked that it can be shown."""
    if not path.is_file():
        raise ValueError(f"the file {path} is missing")
    if (format := path.suffix[1:].lower()) not in FORMATS:
        raise ValueError(f"cannot show {path}: convert it to one of {', '.join(FORMATS)}")
    _check_size(str(path), path.stat().st_size)
    return format


def _encode(thing: Any) -> Encoded:
    from matplotlib.figure import Figure
    from matplotlib.image import imsave
    from PIL.Image import Image
    from scipy.io import wavfile

    out = io.BytesIO()
    match thing:
        case Encoded():
            return thing
        case os.PathLike():
            format = file_format(Path(thing))
            return Encoded(Path(thing).read_bytes(), format)
        case tuple((rate, samples)):
            wavfile.write(out, count("a sound's rate", round(rate), *RATES), _sound(samples))
            return Encoded(out.getvalue(), "wav")
        case Image():
            thing.save(out, "png", compress_level=1)
        case Figure():
            thing.savefig(out, format="png")
        case np.ndarray():
            top = 255 if thing.dtype == np.uint8 else 1
            if (thing < 0).any() or (thing > top).any():
                raise ValueError("an array of pixels must be uint8, or lie between 0 and 1")
            imsave(out, thing, vmin=0, vmax=top, cmap="gray", format="png")
        case _:
            raise ValueError(
                "render must return text, a PIL image, a Matplotlib figure, an array of pixels, "
                f"(rate, samples) or a Path, not {short(thing)}"
            )
    return Encoded(out.getvalue(), "png")


def _sound(given: Any) -> np.ndarray:
    """Samples from −1 to 1 in 32 bits, with any channels last. Whole numbers are read as PCM."""
    samples = np.asarray(given)
    samples = samples.T if samples.ndim == 2 and len(samples) < samples.shape[1] else samples
    layout = samples.ndim == 1 or (samples.ndim == 2 and samples.shape[1] <= CHANNELS)
    if samples.dtype.kind not in "fiu" or not samples.size or not layout:
        raise ValueError(
            f"a sound's samples must be real numbers in 1 to {CHANNELS} channels, not "
            f"{samples.dtype} of shape {samples.shape}"
        )
    if not np.isfinite(peak := np.abs(samples.astype(float)).max()):
        raise ValueError("a sound's samples must be finite, but some are NaN or infinite")
    if samples.dtype == np.uint8:
        samples = samples / 128 - 1
    elif samples.dtype.kind != "f" and 1 < peak <= 2**31:
        samples = samples / (2**15 if peak <= 2**15 else 2**31)
    elif np.float32(peak) > 1:
        raise ValueError(
            f"a sound's samples must lie between -1 and 1, but these reach {peak:g}: scale them"
        )
    return samples.astype(np.float32)


def _check_size(what: str, size: int) -> None:
    if not 0 < size <= MAX_BYTES:
        raise ValueError(f"{what} has {size:,} bytes: it must have 1 to {MAX_BYTES:,}")
