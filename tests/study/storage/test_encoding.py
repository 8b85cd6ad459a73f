"""The quick codec agrees with Python's, with which earlier releases read and wrote."""

import json

import numpy as np
import pytest

from kpm.study.storage.encoding import decode, encode

FLOATS = np.random.default_rng(0).integers(0, 2**64, 20_000, np.uint64).view(float)


@pytest.mark.parametrize(
    "value",
    [
        [*FLOATS[np.isfinite(FLOATS)].tolist(), -0.0, 1.0, 1e16, 5e-324, 0.1 + 0.2],
        {"z": [2**64, -(10**30), True, None], "a": {"茶\0\n": "NaN"}},
        ["\udc80", "😀"],
    ],
    ids=["floats", "others", "surrogates"],
)
def test_each_reads_exactly_what_the_other_wrote(value):
    assert repr(json.loads(encode(value))) == repr(decode(json.dumps(value))) == repr(value)


def test_a_number_that_is_not_finite_is_refused_unless_allowed():
    with pytest.raises(ValueError, match="not JSON compliant"):
        encode([np.nan])
    assert decode(encode([-np.inf], allow_nan=True)) == [-np.inf]
