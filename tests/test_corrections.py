import json

import numpy as np
import pytest

from plantweb.corrections import (
    CORRECTION_TYPES,
    Accept,
    AddRoot,
    AddShoot,
    DrawStem,
    Join,
    Keyframe,
    Label,
    Move,
    Reclass,
    RedrawRoot,
    Remove,
    Reparent,
    Split,
    Swap,
    TraceRoot,
    TrackOn,
    Trim,
    Unusable,
    describe_correction,
    deserialize_correction,
    serialize_correction,
)
from plantweb.errors import InputError
from plantweb.model.tracks import RootClass

CORRECTIONS = [
    *(Keyframe(1, 2, 3, 4, 0, 9), DrawStem(1, 2, ((1, 2), (3, 4)))),
    *(Move(1, 2, 3.5, 4), TrackOn(1, 2, 3, 4), Unusable(None, 1, 2), AddShoot(1, 2, 3)),
    *(Remove(1), Trim(1, 2), Label(1, "<b>", ""), Split(1, 2), Join(1, 2)),
    *(Swap(1, 2, 3), Accept(1), Reclass(1, "seminal"), Reparent(1, 2), AddRoot(3, ((1, 2), (3, 4)), 1)),
    *(TraceRoot(3, ((1, 2), (3, 4))), RedrawRoot(1, 3, ((1, 2), (3, 4)), "middle")),
]


def test_every_correction_kind_round_trips_and_has_distinct_description():
    assert [
        deserialize_correction(json.loads(json.dumps(serialize_correction(correction)))) for correction in CORRECTIONS
    ] == CORRECTIONS
    assert len({describe_correction(correction) for correction in CORRECTIONS}) == len(CORRECTION_TYPES)


@pytest.mark.parametrize("invalid_value", [True, float("nan"), 10**400, [1], [[1, "2"], [3, 4]], {}, "x" * 999])
def test_deserialize_correction_rejects_wrong_type_in_any_field(invalid_value):
    for serialized in map(serialize_correction, CORRECTIONS):
        for name in serialized:
            with pytest.raises(InputError):
                deserialize_correction(serialized | {name: invalid_value})


@pytest.mark.parametrize("serialized", [{}, {"kind": "remove"}, {"kind": "remove", "track": 1.5}])
def test_deserialize_correction_rejects_missing_or_fractional_integer(serialized):
    with pytest.raises(InputError):
        deserialize_correction(serialized)


def test_deserialize_correction_error_names_field_and_value():
    with pytest.raises(InputError, match=r"frame must be a whole number, not 2\.5"):
        deserialize_correction(serialize_correction(Move(1, 2.5, 3, 4)))


@pytest.mark.parametrize(
    ("correction", "expected"),
    [
        (Move(1.0, np.int64(2), np.float32(3.5), np.float64(4)), Move(1, 2, 3.5, 4.0)),
        (AddRoot(3, [[np.int64(1), 2], [3, 4]]), AddRoot(3, ((1.0, 2.0), (3.0, 4.0)))),
        (Reclass(1, RootClass.SEMINAL), Reclass(1, "seminal")),
        (Label(1, "a\ud83c", np.str_("pgm")), Label(1, "a?", "pgm")),
    ],
)
def test_deserialize_correction_normalizes_to_builtin_types(correction, expected):
    assert repr(deserialize_correction(serialize_correction(correction))) == repr(expected)
