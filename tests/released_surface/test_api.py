"""The documented Python API of release 0.1.0.

Documented names are strings here, so that an automated rename fails these tests instead of rewriting them.
"""

import inspect
from operator import attrgetter
from pkgutil import resolve_name

import pandas as pd
import pytest

import plantweb

EXPORTED_CALLABLES = [
    *("UnetSettings", "back_up", "compare_groups", "compare_trackers", "evaluate", "export", "import_recordings"),
    *("list_recordings", "load", "measure", "track_apex", "track_batch", "track_roots", "train"),
]
CORRECTION_KINDS = {
    "Move": "move",
    "TrackOn": "track_on",
    "Unusable": "unusable",
    "AddShoot": "add_shoot",
    "Remove": "remove",
    "Trim": "trim",
    "Label": "label",
    "Split": "split",
    "Join": "join",
    "Swap": "swap",
    "Reclass": "reclass",
    "Reparent": "reparent",
    "AddRoot": "add_root",
}
DOCUMENTED_CALLABLES = [
    *(f"plantweb:{name}" for name in EXPORTED_CALLABLES),
    *(f"plantweb.corrections:{name}" for name in CORRECTION_KINDS),
    *("plantweb.media:open_frames", "plantweb.report:shoot_charts", "plantweb.report:root_charts"),
    *("plantweb.pipeline:analyse", "plantweb.pipeline:Clip", "plantweb.pipeline:Setup"),
]


def describe_signature(function):
    descriptions = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            continue  # test_library_functions_accept_filters covers **filters
        description = descriptions[parameter.name] = {"by_keyword": parameter.kind is not parameter.POSITIONAL_ONLY}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            description["position"] = position
        if parameter.default is not parameter.empty:
            # The repr of a nested dataclass would change with each new field.
            is_literal = isinstance(parameter.default, str | int | float | tuple | None)
            description["default"] = repr(parameter.default) if is_literal else "<object>"
    return descriptions


@pytest.fixture
def assert_signature(assert_compatible, read_expected):
    def compare(name, function):
        parameters = describe_signature(function)
        assert_compatible("api", name, parameters)
        required = {key for key, description in parameters.items() if "default" not in description}
        assert required <= read_expected("api")[name].keys(), f"{name} has a new required parameter"

    return compare


def test_package_exports_released_names():
    assert {"InputError", *EXPORTED_CALLABLES} <= set(plantweb.__all__)


def test_bad_input_raises_input_error(tmp_path):
    with pytest.raises(resolve_name("plantweb:InputError")):
        plantweb.measure(tmp_path / "missing.csv")


@pytest.mark.parametrize("name", DOCUMENTED_CALLABLES)
def test_callable_keeps_signature(name, assert_signature):
    assert_signature(name, resolve_name(name))


def test_corrections_keep_kinds():
    assert {name: resolve_name(f"plantweb.corrections:{name}.kind") for name in CORRECTION_KINDS} == CORRECTION_KINDS


def test_analyse_applies_list_of_corrections(build_root_tracking):
    tracking, clip, setup = build_root_tracking(pd.Series(range(0, 120, 20), dtype=float).to_numpy())
    corrections = [resolve_name("plantweb.corrections:Remove")(2)]
    analysis = resolve_name("plantweb.pipeline:analyse")(tracking, clip, setup, corrections)
    assert analysis.summary["track"].tolist() == [1, 3, 4, 5]


def test_frames_keep_attributes_and_methods(shoot_clip, scan_directory, assert_signature):
    for path, expected in [(shoot_clip[0], (5, 320, 240)), (scan_directory, (8, 240, 320))]:
        frames = resolve_name("plantweb.media:open_frames")(path, keep_unreadable=True)
        width, height, times_s, names = attrgetter("width", "height", "times_s", "names")(frames)
        assert (len(frames), width, height) == expected
        assert times_s is None
        assert names == ([f"scan{index}.png" for index in range(8)] if path.is_dir() else None)
        read, read_backwards = attrgetter("read", "read_backwards")(frames)
        assert len(list(read(start=2))) == len(frames) - 2
        assert len(list(read_backwards(2))) == 3
        rgb, grey, region = attrgetter("rgb", "grey", "region")(frames[0])
        assert rgb(long_side=160).shape == (height // 2, width // 2, 3)
        assert grey(long_side=160).shape == (height // 2, width // 2)
        assert region(10, 20, 40, 60).shape == (40, 30, 3)
        methods = {"read": read, "read_backwards": read_backwards, "rgb": rgb, "grey": grey, "region": region}
        for name, method in methods.items():
            assert_signature(f"frames {name}", method)


@pytest.mark.parametrize(("recording", "table"), [("Bean 1", "cycles"), ("Maize 1", "plants")])
def test_analysis_keeps_attributes(recording, table, library_directory):
    analysis = plantweb.load(recording, data=library_directory)
    for name in ("tracks", "summary", "courses", "curves", "labels", table):
        assert isinstance(getattr(analysis, name), pd.DataFrame) and len(getattr(analysis, name)), name
    assert all(isinstance(value, tuple) for value in attrgetter("sources", "remarks")(analysis))


def test_analysis_sources_keep_coordinates(library_directory):
    (source,) = attrgetter("sources")(plantweb.load("Maize 1", data=library_directory))
    assert attrgetter("x", "y", "frame")(source) == (120, 30, 0)


@pytest.mark.parametrize(("recording", "function"), [("Bean 1", "shoot_charts"), ("Maize 1", "root_charts")])
def test_charts_keep_heading_caption_and_figure(recording, function, library_directory):
    charts = resolve_name(f"plantweb.report:{function}")(plantweb.load(recording, data=library_directory))
    assert charts
    for chart in charts:
        heading, caption, figure = chart
        assert attrgetter("heading", "caption", "figure")(chart) == (heading, caption, figure)
        assert isinstance(heading, str) and isinstance(caption, str) and {"data", "layout"} <= figure.keys()


def test_library_functions_accept_filters(library_directory, tmp_path):
    filters = {"kind": "shoots", "genotypes": ["Col-0"], "treatments": [""], "states": ["open"], "by": "genotype"}
    filters |= {"view": "side", "data": library_directory}
    assert plantweb.compare_groups(**filters).plants["recording"].tolist() == ["Bean 1", "Bean 1"]
    (path,) = plantweb.export(None, ["summary.csv"], out=tmp_path, **filters)
    assert pd.read_csv(path)["recording"].tolist() == ["Bean 1", "Bean 1"]


def test_back_up_returns_recording_count(library_directory, tmp_path):
    assert plantweb.back_up(tmp_path / "backup", data=library_directory) == 7
