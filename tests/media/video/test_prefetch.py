import pytest

from plantweb.media.video.prefetch import PREFETCH_BATCH_COUNT, prefetch_in_thread


def test_prefetch_raises_error_after_preceding_items():
    def generate_items():
        yield from range(6)
        raise ValueError("broken")

    received = []
    with pytest.raises(ValueError, match="broken"):
        received.extend(prefetch_in_thread(generate_items(), 4))
    assert received == list(range(6))


def test_prefetch_is_bounded():
    produced = []
    reader = prefetch_in_thread((produced.append(index) for index in range(10_000)), 4)
    next(reader)
    reader.close()
    assert 4 <= len(produced) <= 4 * (PREFETCH_BATCH_COUNT + 1)
