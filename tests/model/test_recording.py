import json
from dataclasses import asdict

import pytest

from plantweb.errors import InputError
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.model.unet_settings import UnetSettings

CLIP = Clip(640, 480, 2, (0.0, 1.5), None, "ab", names=("a\udcff.png", "b.png"))
SETUP = Setup(
    tips=(Point(1.5, 2, 3), Point(4, 5)),
    bases=(None, Point(6, 7)),
    calibration=Calibration(0.1, 60),
    trim=(0, 9),
    crop=(1, 2, 30, 40),
)


@pytest.mark.parametrize("value", [CLIP, SETUP, Setup()])
def test_from_dict_inverts_asdict_with_or_without_json(value):
    assert type(value).from_dict(asdict(value)) == value
    assert type(value).from_dict(json.loads(json.dumps(asdict(value)))) == value


def test_setup_from_dict_defaults_optional_fields_and_accepts_float_frame():
    setup = Setup.from_dict({"tips": [{"x": 1, "y": 2, "frame": 3.0}], "bases": [], "calibration": {}})
    assert setup == Setup(tips=(Point(1, 2, 3),))


@pytest.mark.parametrize("unet", [UnetSettings(), UnetSettings(50, jump_px=30.0, every=2.0)])
def test_setup_from_dict_keeps_json_text_that_result_key_hashes(unet):
    decoded = Setup.from_dict(json.loads(json.dumps(asdict(Setup(unet=unet)))))
    assert json.dumps(asdict(decoded.unet)) == json.dumps(asdict(unet))


@pytest.mark.parametrize(
    ("value", "change", "expected_message"),
    [
        (CLIP, {"width": "wide"}, "width, 'wide'"),
        (SETUP, {"view": "below"}, "view, 'below'"),
        (SETUP, {"tips": [{"x": 1}]}, "tips, .*`y`"),
        (SETUP, {"calibration": {"mm_per_px": -1}}, "calibration, .*-1"),
        (SETUP, {"unet": {"radius": 1}}, "unet, .*radius"),
        (SETUP, {"genotpye": "pgm"}, "unknown field 'genotpye'"),
    ],
)
def test_from_dict_error_names_field_and_value(value, change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        type(value).from_dict(asdict(value) | change)


@pytest.mark.parametrize(("cls", "field_name"), [(Clip, "width"), (Setup, "tips")])
def test_from_dict_rejects_missing_field(cls, field_name):
    with pytest.raises(InputError, match=field_name):
        cls.from_dict({})
