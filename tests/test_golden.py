import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from golden import FIXTURES, ROUNDING, RUNS, numbers_of

PINNED = json.loads((FIXTURES / "golden.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", RUNS)
def test_the_pinned_numbers_hold(name):
    found, tolerance = numbers_of(RUNS[name]()), ROUNDING.get(name, 1e-10)
    assert found.keys() == PINNED[name].keys()
    for field, expected in PINNED[name].items():
        assert_allclose(
            found[field], expected, rtol=0, atol=tolerance * np.abs(expected).max(), err_msg=field
        )
