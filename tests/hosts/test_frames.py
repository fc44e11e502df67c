import numpy as np
import pytest

from flowwarden.hosts.channels import CHANNEL
from flowwarden.hosts.frames import as_frame, columns_of
from flowwarden.hosts.history import HABIT, NOTABLE, USED_IPV4
from flowwarden.hosts.rows import ROW


@pytest.mark.parametrize("dtype", [ROW, CHANNEL, HABIT, NOTABLE, USED_IPV4])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_columns_are_the_fields_of_the_chosen_records(dtype, count):
    random = np.random.default_rng(count)
    records = np.frombuffer(random.bytes(2 * count * dtype.itemsize), dtype)[::2]
    places = random.permutation(count)
    columns = columns_of(records, places)
    assert list(columns) == as_frame(np.zeros(count, dtype)).columns == list(dtype.names)
    for name, column in columns.items():
        assert (column.dtype, column.tobytes()) == (dtype[name], records[name][places].tobytes())
