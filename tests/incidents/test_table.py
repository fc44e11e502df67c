import numpy as np
import pytest

from flowwarden.incidents.table import among


@pytest.mark.parametrize("count", [0, 1, 50, 5000, 300_000])
def test_membership_agrees_with_numpy_even_where_keys_share_their_low_bits(count):
    random = np.random.default_rng(count)
    wanted = random.integers(1, 1 << 64, count, np.uint64)
    wanted = np.concatenate([wanted, wanted[:9], wanted[:9] + 1, wanted[:9] ^ 1 << 40, wanted[:9] ^ 1 << 63])
    keys = np.concatenate([wanted[::3], wanted[:5000] ^ 1 << 50, random.integers(1, 1 << 64, 1000, np.uint64)])
    assert (among(keys, wanted) == np.isin(keys, wanted)).all()
