import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantweb.library.storage.file_names import sanitize_relative_paths


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["día 2/plant-20161108080000.PNG"], ["día 2/plant-20161108080000.PNG"]),
        (["day 1/a.jpg", "day 2/a.jpg"], ["day 1/a.jpg", "day 2/a.jpg"]),
        (["image.jpg", "image.jpg", "image (1).jpg"], ["image (2).jpg", "image (3).jpg", "image (1).jpg"]),
        (["a.jpg", "A.JPG"], ["a (1).jpg", "A (2).JPG"]),
        (["../../a.jpg", "/b.jpg", "C:\\c.jpg"], ["a.jpg", "b.jpg", "C_/c.jpg"]),
        (["08:30:00.jpg", "", "._a.jpg"], ["08_30_00.jpg", "file", "._a.jpg"]),
        (["a", "a/b.jpg"], ["a (1)", "a/b.jpg"]),
    ],
)
def test_sanitize_relative_paths_changes_only_unsafe_or_colliding_names(names, expected):
    assert [str(path) for path in sanitize_relative_paths(names)] == expected


def test_sanitize_relative_paths_keeps_number_and_extension_of_long_name():
    (path,) = sanitize_relative_paths(["葉" * 200 + " 17.jpg"])
    assert path.name.endswith(" 17.jpg")
    assert len(path.name.encode()) <= 255


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aA./\\ :\0(1)é\n\u3000", max_size=8) | st.text(), max_size=8))
def test_sanitize_relative_paths_returns_distinct_contained_paths(names):
    paths = sanitize_relative_paths(names)
    assert len({str(path).lower() for path in paths}) == len(names)
    for path in paths:
        assert path.parts and not path.is_absolute() and ".." not in path.parts
        assert not set(path.parents) & set(paths)
