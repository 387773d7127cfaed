import pytest

from plantweb.pipeline.growth_sampling import select_consistent_scans, select_next_scan


def test_select_next_scan_finds_emergence_among_1500_scans():
    lengths_px, candidates = {1499: 1499 - 700}, list(range(1499))
    for _ in range(18):
        candidates.remove(scan := select_next_scan(lengths_px, candidates))
        lengths_px[scan] = max(scan - 700, 0)
    first_scan = min(scan for scan, length_px in lengths_px.items() if length_px)
    assert first_scan - max(scan for scan, length_px in lengths_px.items() if not length_px) <= 12
    assert sum(length_px > 100 for length_px in lengths_px.values()) >= 6


@pytest.mark.parametrize(
    ("lengths_px", "expected"),
    [
        ([0, 100, 98, 400], [0, 1, 2, 3]),
        ([100, 200, 0, 400], [0, 1, 3]),
        ([0, 300, 100, 200, 400], [0, 2, 3, 4]),
        ([4, 0, 0, 400], [1, 2, 3]),
        ([500, 400], [1]),
    ],
)
def test_select_consistent_scans_omits_contradicting_lengths(lengths_px, expected):
    assert select_consistent_scans(dict(enumerate(lengths_px)), tolerance_px=5) == expected
