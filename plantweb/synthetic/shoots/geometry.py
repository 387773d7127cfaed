"""Sample and draw a shoot: a stem with leaves, buds and flowers arranged around it in three dimensions.

Lengths are in apex radii: about the radius of a cluster of buds, or the width of a bare stem.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.synthetic.drawing import draw_polyline, fill_polygon, make_band_outline, make_ellipse_outline

type ShootKind = Literal["flowering", "seedling", "bare"]
ORGAN_SAMPLE_FRACTIONS = np.linspace(0, 1, 10)  # outline sample positions, from an organ's base to its end


class Organ(NamedTuple):
    """The shape and color of a leaf, bud or petal."""

    depth: float  # distance of its attachment point from the apex, along the stem
    azimuth: float
    opening: float  # radians from the stem's direction, at the organ's base
    curl: float  # additional radians at the organ's end
    length: float
    width: float
    stalk_fraction: float  # of the length, before the blade starts
    thickness: float  # 1 for a bud, which is rotationally symmetric; small for a flat leaf
    blade_exponent: float  # below 1 moves the widest part toward the base
    tip_exponent: float  # small for a round end, 1 for a pointed one
    red: float
    green: float
    blue: float


@dataclass(frozen=True)
class ShootShape:
    """The shape and color of a shoot, independent of its pose."""

    stem_width: float
    taper: float  # relative increase in width per ten radii down the stem
    color: np.ndarray
    end_roundness: float
    organs: np.ndarray  # one row of `Organ` fields per organ


def sample_plant_color(rng: np.random.Generator) -> np.ndarray:
    """Sample an RGB color: mostly green or yellow, sometimes etiolated white or reddish brown."""
    hue = rng.choice([rng.uniform(28, 65), rng.uniform(0, 28)], p=[0.88, 0.12])
    hsv = np.array([[[hue, rng.uniform(30, 220), rng.uniform(70, 245)]]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0].astype(float)


def _sample_organ(rng: np.random.Generator, color: np.ndarray, **shape: float) -> Organ:
    red, green, blue = color * rng.uniform(0.75, 1.2) * rng.uniform(0.93, 1.07, 3)
    defaults = {
        "azimuth": rng.uniform(0, 2 * np.pi),
        "curl": rng.normal(0.1, 0.55),
        "stalk_fraction": 0.0,
        "thickness": rng.uniform(0.2, 0.6),
        "blade_exponent": rng.uniform(0.65, 1.4),
        "tip_exponent": rng.uniform(0.5, 1.1),
    }
    return Organ(**defaults | shape, red=red, green=green, blue=blue)


def sample_leaf(rng: np.random.Generator, color: np.ndarray, depth: float, length: float, **shape: float) -> Organ:
    """Sample a leaf attached `depth` apex radii below the apex. `shape` overrides the sampled `Organ` fields."""
    defaults = {"opening": rng.uniform(0.15, 1.2), "width": length * rng.uniform(0.2, 0.6)}
    return _sample_organ(rng, color, depth=depth, length=length, **defaults | shape)


def _sample_bud(
    rng: np.random.Generator, color: np.ndarray, depth: float, length: float, stalk_fraction: float
) -> Organ:
    width = min(length * (1 - stalk_fraction), 1.3) * rng.uniform(0.45, 0.9)
    bud_shape = {"thickness": 1.0, "tip_exponent": 0.5, "curl": rng.normal(-0.2, 0.3)}
    return sample_leaf(
        rng, color, depth, length, opening=rng.uniform(0, 1.1), width=width, stalk_fraction=stalk_fraction, **bud_shape
    )


def _sample_flowering_apex(rng: np.random.Generator, color: np.ndarray) -> list[Organ]:
    organs = [
        _sample_bud(rng, color, rng.uniform(0.5, 0.9), rng.uniform(1.1, 1.7), rng.uniform(0, 0.5)) for _ in range(7)
    ]
    organs = organs[: rng.integers(2, 8)]
    if rng.random() < 0.4:
        petal_color = np.array([[250, 250, 235], [250, 225, 70], [230, 150, 200]][rng.choice(3, p=[0.75, 0.15, 0.1])])
        for _ in range(rng.integers(1, 6)):
            organs.append(
                _sample_bud(rng, petal_color, rng.uniform(0.4, 1.0), rng.uniform(1.3, 2.3), rng.uniform(0.3, 0.6))
            )
    if rng.random() < 0.65:
        for _ in range(rng.integers(1, 5)):
            organs.append(sample_leaf(rng, color, rng.uniform(0.5, 1.5), rng.uniform(1.6, 3.8)))
    return organs


def _sample_seedling_apex(rng: np.random.Generator, color: np.ndarray) -> list[Organ]:
    length, opening, azimuth = rng.uniform(1.6, 4), rng.uniform(0.15, 1.6), rng.uniform(0, np.pi)
    cotyledon_shape = {
        "stalk_fraction": rng.uniform(0, 0.45),
        "width": length * rng.uniform(0.25, 0.6),
        "tip_exponent": rng.uniform(0.4, 0.8),
    }
    organs = [
        sample_leaf(
            rng,
            color,
            0,
            length * rng.uniform(0.85, 1.15),
            azimuth=leaf_azimuth,
            curl=rng.normal(0.5, 0.5),
            **cotyledon_shape,
        )._replace(opening=opening + rng.normal(0, 0.3))
        for leaf_azimuth in (azimuth, azimuth + np.pi)
    ]
    return organs + [sample_leaf(rng, color, 0, rng.uniform(0.4, 1.8)) for _ in range(rng.choice([0, 0, 1, 2, 3]))]


def _sample_bare_apex(rng: np.random.Generator, color: np.ndarray) -> list[Organ]:
    """Sample stubs of cut leaves, hairs and the point of a first leaf."""
    return [
        sample_leaf(rng, color, rng.uniform(-0.2, 0.3), rng.uniform(0.7, 2.4), width=rng.uniform(0.1, 0.4))
        for _ in range(rng.integers(0, 4))
    ]


def sample_shoot_shape(rng: np.random.Generator, kind: ShootKind, color: np.ndarray) -> ShootShape:
    """Sample a shoot of `kind` with colors near the RGB `color`."""
    sample_apex = {"flowering": _sample_flowering_apex, "seedling": _sample_seedling_apex, "bare": _sample_bare_apex}[
        kind
    ]
    organs = sample_apex(rng, color)
    if kind == "flowering" or rng.random() < 0.15:
        for _ in range(rng.integers(0, 5)):
            organs.append(
                sample_leaf(
                    rng, color, rng.uniform(1.8, 11), rng.uniform(1, 4.2), stalk_fraction=rng.uniform(-0.3, 0.4)
                )
            )
    width, taper = rng.uniform(0.16, 0.6), rng.uniform(-0.1, 0.5)
    if kind == "bare" and rng.random() < 0.25:  # a tendril or a grass's sheath, which narrows to its end
        organs, width, taper = [], rng.uniform(0.35, 0.8), rng.uniform(0, 1.5)
    elif kind == "bare":
        width = rng.uniform(0.7, 1.9)
    return ShootShape(
        stem_width=width,
        taper=taper,
        color=color * rng.uniform(0.8, 1.25) * rng.uniform(0.85, 1.15, 3),
        end_roundness=rng.uniform(0.5, 1.5),
        organs=np.array(organs, float).reshape(-1, len(Organ._fields)),
    )


def draw_organs(
    canvas: np.ndarray, organs: np.ndarray, attachment_points: np.ndarray, axes: np.ndarray, twist: float, pitch: float
) -> np.ndarray:
    """Draw `organs` from back to front, and return their end positions.

    Each of `axes` is the stem's direction at the attachment point, one apex radius long. `twist` rotates the organs
    about it, and `pitch` tilts it toward the camera, both in radians.
    """
    shape = Organ(*organs.T[..., None])
    azimuth, opening = shape.azimuth + twist, shape.opening + shape.curl * ORGAN_SAMPLE_FRACTIONS
    forward, outward = np.cos(opening), np.sin(opening) * np.sin(azimuth)
    projected = forward * np.cos(pitch) - outward * np.sin(pitch) + 1j * np.sin(opening) * np.cos(azimuth)
    camera_proximity = (forward * np.sin(pitch) + outward * np.cos(pitch)).mean(axis=1)
    midribs = attachment_points[:, None] + axes[:, None] * (
        np.cumsum(projected, axis=1) - projected[:, :1]
    ) * shape.length / (len(ORGAN_SAMPLE_FRACTIONS) - 1)
    blade = (
        np.clip((ORGAN_SAMPLE_FRACTIONS - shape.stalk_fraction) / (1 - shape.stalk_fraction), 0, 1)
        ** shape.blade_exponent
    )
    foreshortening = np.maximum(np.abs(np.sin(azimuth + 0.6 * shape.curl + pitch)), shape.thickness)
    half_width = np.maximum(
        np.abs(np.sin(np.pi * blade)) ** shape.tip_exponent * shape.width * foreshortening / 2, 0.05
    )
    edge_offsets = 1j * axes[:, None] * projected / (np.abs(projected) + 1e-6) * half_width
    for index in np.argsort(camera_proximity):
        color = organs[index, -3:] * (0.92 + 0.15 * camera_proximity[index])
        fill_polygon(
            canvas,
            np.concatenate([midribs[index] + edge_offsets[index], (midribs[index] - edge_offsets[index])[::-1]]),
            color,
        )
        shaded_half = np.concatenate([midribs[index] + edge_offsets[index], midribs[index, ::-1]])
        fill_polygon(canvas, shaded_half, color * (1 + 0.22 * np.sin(2 * (organs[index, 1] + twist))))
    return midribs[:, -1]


def draw_shoot(
    canvas: np.ndarray, shoot: ShootShape, stem: np.ndarray, radius: float, twist: float = 0.0, pitch: float = 0.0
) -> np.ndarray:
    """Draw `shoot` along `stem`, which runs from apex to base, and return the end positions of its organs."""
    depths = compute_complex_arc_lengths(stem) / radius
    tangents = -np.gradient(stem)
    tangents /= np.abs(tangents)
    half_width = radius * shoot.stem_width / 2 * (1 + shoot.taper * np.minimum(depths, 20) / 10)
    fill_polygon(canvas, make_band_outline(stem, half_width), shoot.color)
    fill_polygon(
        canvas, make_ellipse_outline(stem[0], 1j * tangents[0] * half_width[0], shoot.end_roundness), shoot.color
    )
    draw_polyline(canvas, stem + 0.6j * tangents * half_width, shoot.color * 0.85)
    attachment_depths = shoot.organs[:, 0]
    attachment_points = (
        np.interp(attachment_depths, depths, stem) - np.minimum(attachment_depths, 0) * radius * tangents[0]
    )
    return draw_organs(
        canvas, shoot.organs, attachment_points, np.interp(attachment_depths, depths, tangents) * radius, twist, pitch
    )
