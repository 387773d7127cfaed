import pytest

from plantweb.comparison.confounding import classify_confounding


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ("aaaa bbbb", "complete"),
        ("aaaa bcde", "complete"),
        ("aaaa bbcc", "complete"),
        ("aa bb cc", "complete"),
        ("aa aa bb bb", "complete"),
        ("aabb aabb cccc", "complete"),
        ("aaaabbbb ccccdddd", "partial"),
        ("aaaab bbbb", "partial"),
        ("aaaa aaaa", "none"),
        ("aabb aabb", "none"),
        ("aabb aa bb", "none"),
        ("abcd efgh", "none"),
        ("aabc defg", "none"),
        ("aaaaaaaaaa aaa", "none"),
    ],
)
def test_classify_confounding(design, expected):
    """Each word of `design` is a group, and each letter the recording of one plant."""
    assert classify_confounding(design.split()) == expected
