import time

import pytest


@pytest.fixture
def wait_until():
    """A function that polls a condition for up to 120 s, and returns its first true value."""

    def poll_condition(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    return poll_condition
