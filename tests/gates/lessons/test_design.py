import numpy as np
import pytest

from effortgate.gates.lessons.effects import count_discoveries


@pytest.mark.parametrize(
    ("p_values", "count"),
    [([], 0), ([0.04], 1), ([0.06], 0), ([0.9, 0.03, 0.03], 2), ([0.9, 0.04, 0.04], 0), ([0.01, 0.5, 0.9], 1)],
)
def test_benjamini_hochberg_accepts_up_to_the_last_p_value_under_its_line(p_values, count):
    assert count_discoveries(np.array(p_values), 0.05) == count
