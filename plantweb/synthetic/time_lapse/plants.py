"""Sample the shape, development and color of a shoot. Lengths are in apex radii, and time runs from 0 to 1."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plantweb.synthetic.shoots.geometry import sample_plant_color

GROWTH_FORMS = {"seedling": 0.34, "leafy": 0.23, "vine": 0.25, "inflorescence": 0.09, "bare": 0.06, "rosette": 0.03}
GOLDEN_ANGLE = 2.4


class Organ(NamedTuple):
    """A leaf, bud or petal. It enlarges, opens and moves away from the apex as it ages."""

    age: float = 9.0  # at time 0; the organ appears at age 0
    maturation_age: float = 1.0  # the time constant of its enlargement and opening
    depth: float = 0.0  # distance from the apex along the stem, at age 0
    internode: float = 0.0  # the increase in depth per unit of age
    length: float = 3.0  # at maturity
    width_ratio: float = 0.5
    stalk_fraction: float = 0.0
    azimuth: float = 0.0
    initial_opening: float = 0.1  # radians from the stem's direction
    final_opening: float = 1.0
    opening_time: float = -1.0  # before which it stays at its initial opening
    curl: float = 0.0  # additional radians at the organ's end
    roll: float = 0.0  # about its midrib
    thickness: float = 0.1  # the smallest apparent width, relative to the real one: 1 for a round bud
    blade_exponent: float = 1.0  # below 1 moves the widest part toward the base
    tip_exponent: float = 0.7  # small for a round end, 1 for a pointed one
    lobe_depth: float = 0.0
    lobe_count: float = 3.0
    sway_phase: float = 0.0
    red: float = 0.0
    green: float = 0.0
    blue: float = 0.0


@dataclass(frozen=True)
class Plant:
    """A shoot. A tilt is complex: its modulus is the angle from the growth axis, and its argument the azimuth."""

    form: str
    lengths: tuple[float, float]  # of the stem, at times 0 and 1
    widths: tuple[float, float]  # of the stem, at the apex and at the base
    stem_colors: np.ndarray  # (2, 3), at the apex and at the base
    organs: Organ  # each field is an array (organs, 1)
    aging: float  # the increase in every organ's age from time 0 to 1
    pitch: float  # of the growth axis toward the camera: 0 in a side view
    bend_tilts: tuple[complex, complex]  # at times 0 and 1
    bend_range: tuple[float, float]  # the fractions of the stem between which it bends
    nutation_tilt: complex
    cycle_count: float
    wave_tilts: np.ndarray  # (3,) the amplitudes of permanent waves in the stem
    hook_tilt: complex
    hook_depth: float  # from the apex to the hook's middle
    hook_length: float
    unhooking_time: float
    coil_radius: float  # 0 for a shoot that does not twine
    coil_tilt: complex  # its sign is the handedness
    free_length: float  # of a twining shoot, beyond its coils
    twist: float  # of the organs about the stem, from time 0 to 1
    leaf_sway: float  # radians
    shading: float  # 0 for a silhouette
    has_veins: bool


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def _sample_tilt(rng: np.random.Generator, angle: float) -> complex:
    """Mostly in the image plane, as experiments are arranged."""
    return complex(angle * rng.choice([-1, 1]) * np.exp(1j * rng.normal(0, rng.choice([0.15, 0.8]))))


def _sample_blade(rng: np.random.Generator) -> dict[str, float]:
    return {
        "width_ratio": rng.uniform(0.2, 0.85),
        "stalk_fraction": max(rng.uniform(-0.15, 0.45), 0),
        "blade_exponent": rng.uniform(0.5, 1.3),
        "tip_exponent": rng.uniform(0.45, 1.2),
        "lobe_depth": rng.choice([0, 0, 0.15, 0.7]) * rng.random(),
        "lobe_count": rng.uniform(2, 6),
        "thickness": rng.uniform(0.05, 0.4),
    }


def _sample_foliage(
    rng: np.random.Generator, count: int, aging: float, internode: float, length: float, **shape: float
) -> list[Organ]:
    """Sample `count` nodes that exist at time 0, and those that the apex forms later."""
    fields = _sample_blade(rng) | {"maturation_age": rng.uniform(1.5, 5), "initial_opening": rng.uniform(0, 0.6)}
    leaves_per_node, first_age = rng.choice([1, 2], p=[0.65, 0.35]), rng.random()
    divergence = np.pi / 2 if leaves_per_node == 2 else rng.choice([GOLDEN_ANGLE, GOLDEN_ANGLE, np.pi])
    opening, curl = rng.uniform(0.7, 1.7), rng.uniform(-0.1, 1)
    return [
        Organ(
            age=first_age + node,
            internode=internode,
            length=length * rng.uniform(0.7, 1.2),
            azimuth=node * divergence + np.pi * side + rng.normal(0, 0.25),
            final_opening=opening + rng.normal(0, 0.2),
            curl=curl + rng.normal(0, 0.35),
            roll=rng.normal(0, 0.7),
            **fields | shape,
        )
        for node in range(-int(aging + 1), count)
        for side in range(leaves_per_node)
    ]


def _sample_buds(rng: np.random.Generator, count: int, length: float, opening: float) -> list[Organ]:
    return [
        Organ(
            depth=rng.uniform(0.3, 0.9),
            length=length * rng.uniform(0.7, 1.2),
            width_ratio=rng.uniform(0.25, 0.7),
            stalk_fraction=max(rng.uniform(-0.4, 0.45), 0),
            azimuth=rng.uniform(0, 7),
            final_opening=opening * rng.random(),
            curl=rng.normal(-0.2, 0.3) * opening,
            thickness=1,
            tip_exponent=rng.uniform(0.4, 0.9),
        )
        for _ in range(count)
    ]


def _sample_seedling(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    has_hook, is_stout = rng.random() < 0.6, rng.random() < 0.5
    width = rng.uniform(0.55, 1.3) if is_stout else rng.uniform(0.25, 0.6)
    unhooking_time, aging = rng.uniform(-0.1, 1.1), rng.uniform(0, 3)
    length = rng.uniform(1.8, 3.6) if has_hook else sample_log_uniform(rng, 1.8, 7)
    blade = _sample_blade(rng) | {"lobe_depth": 0, "tip_exponent": rng.uniform(0.4, 0.8)}
    blade |= {"thickness": rng.uniform(0.3, 0.9), "width_ratio": rng.uniform(0.22, 0.7)}
    azimuth, opening, curl = rng.normal(0, 0.8), rng.uniform(0.2, 1.6), rng.normal(0.25, 0.3)
    age, opening_time = (
        rng.uniform(0.8, 3),
        unhooking_time + rng.uniform(-0.1, 0.4) if has_hook else rng.uniform(-2, 0.6),
    )
    organs = [
        Organ(
            age=age,
            length=length * rng.uniform(0.9, 1.15),
            azimuth=azimuth + np.pi * side + rng.normal(0, 0.15),
            initial_opening=rng.uniform(0, 0.2),
            final_opening=opening + rng.normal(0, 0.2),
            opening_time=opening_time,
            curl=curl + rng.normal(0, 0.2),
            roll=rng.normal(0, 0.7),
            **blade,
        )
        for side in range(2)
    ]
    if not has_hook and rng.random() < 0.65:
        internode = rng.choice([0, rng.uniform(0, 2)])
        organs = [organ._replace(internode=internode * 0.6) for organ in organs]
        organs += _sample_foliage(rng, rng.integers(0, 2), aging, internode * 0.4, length * rng.uniform(0.8, 2))
    elif rng.random() < 0.12:  # a seed coat, or the thick cotyledons of a bean
        organs.append(Organ(depth=-rng.uniform(0, 1), final_opening=0.1, thickness=1, tip_exponent=0.5, red=np.nan))
    stem_length = sample_log_uniform(rng, 3.5, 26)
    return organs, {
        "lengths": (stem_length, stem_length + rng.uniform(0, 20) * (1 if has_hook else rng.random() ** 2)),
        "widths": (width * rng.uniform(0.7, 1), width * rng.uniform(0.9, 1.3)),
        "aging": aging,
        "hook_tilt": _sample_tilt(rng, rng.uniform(2.2, 3.5) * has_hook),
        "hook_depth": width * rng.uniform(0.9, 3.2) + 0.3,
        "hook_length": width * rng.uniform(1.8, 4.6) + 0.4,
        "unhooking_time": unhooking_time,
    }


def _sample_leafy_shoot(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    internode, aging, count = rng.uniform(0.8, 5), rng.uniform(0.2, 5), int(rng.integers(3, 12))
    organs = _sample_foliage(rng, count, aging, internode, sample_log_uniform(rng, 4, 18))
    organs += _sample_buds(rng, rng.integers(0, 4), rng.uniform(1.2, 2.8), 0.7)
    length, width = min(internode * count * 0.8 + rng.uniform(1, 9), 48), rng.uniform(0.2, 0.6)
    return organs, {
        "lengths": (length, length + 0.8 * internode * aging),
        "widths": (width, width * sample_log_uniform(rng, 1, 2.5)),
        "aging": aging,
    }


def _sample_vine(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    length, growth, width = rng.uniform(20, 75), rng.uniform(0, 25), rng.uniform(0.3, 0.75)
    internode = rng.uniform(6, 25)
    organs = _sample_buds(rng, rng.integers(0, 4), rng.uniform(1.3, 2.8), 0.5)
    leaf_length = rng.choice([rng.uniform(1, 3), rng.uniform(3, 18)])
    organs += _sample_foliage(rng, rng.integers(0, 6), growth / internode, internode, leaf_length)
    is_twining = rng.random() < 0.6
    return organs, {
        "lengths": (length, length + growth),
        "widths": (width * rng.uniform(0.6, 1), width * sample_log_uniform(rng, 1, 4)),
        "aging": growth / internode,
        "nutation_tilt": _sample_tilt(rng, rng.uniform(0.3, 1.6)),
        "coil_radius": rng.uniform(1, 3.5) * is_twining,
        "coil_tilt": complex(rng.choice([-1, 1]) * rng.uniform(0.35, 1.15) * is_twining),
        "free_length": sample_log_uniform(rng, 3, 25),
        "hook_tilt": _sample_tilt(rng, rng.uniform(0, 2.2) * (rng.random() < 0.6)),
        "hook_depth": (hook_depth := rng.uniform(2, 9)),
        "hook_length": hook_depth * rng.uniform(1, 2),
        "unhooking_time": rng.uniform(0.3, 3),
    }


def _sample_inflorescence(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    organs = _sample_buds(rng, rng.integers(2, 9), 1.5, 1.1)
    organs += [bud._replace(red=np.nan) for bud in _sample_buds(rng, rng.choice([0, 0, 2, 5]), 2, 1.3)]
    organs += _sample_foliage(rng, rng.integers(0, 5), 0, rng.uniform(0.3, 3), rng.uniform(2.5, 6), depth=0.7)
    rosette_length = rng.uniform(6, 18)
    organs += _sample_foliage(rng, rng.choice([0, 5, 9]), -1, 0, rosette_length, depth=999, maturation_age=0.5)
    length, width = rng.uniform(8, 32), rng.uniform(0.2, 0.55)
    return organs, {"lengths": (length, length + rng.uniform(0, 8)), "widths": (width, width * rng.uniform(1, 1.6))}


def _sample_bare_shoot(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    """A coleoptile, a tendril or a pruned stem."""
    organs = [
        Organ(length=rng.uniform(0.7, 2.4), width_ratio=0.2, azimuth=rng.uniform(0, 7), final_opening=rng.random())
        for _ in range(rng.choice([0, 0, 1, 3]))
    ]
    length, width = sample_log_uniform(rng, 5, 35), rng.uniform(0.5, 1.5)
    return organs, {
        "lengths": (length, length + rng.uniform(0, 15)),
        "widths": (width * rng.uniform(0.5, 1), width * rng.uniform(1, 1.4)),
    }


def _sample_rosette(rng: np.random.Generator) -> tuple[list[Organ], dict[str, Any]]:
    aging = rng.uniform(0.2, 4)
    organs = _sample_foliage(rng, rng.integers(2, 9), aging, 0.05, rng.uniform(4, 12))
    return organs, {"lengths": (1.5, 2.5), "widths": (0.4, 0.4), "aging": aging, "pitch": rng.uniform(0.3, 1.5)}


_FORM_SAMPLERS = {
    "seedling": _sample_seedling,
    "leafy": _sample_leafy_shoot,
    "vine": _sample_vine,
    "inflorescence": _sample_inflorescence,
    "bare": _sample_bare_shoot,
    "rosette": _sample_rosette,
}


def sample_species_colors(rng: np.random.Generator) -> np.ndarray:
    """Sample the RGB colors of the leaves, the stem's two ends, and the petals or seed coat: (4, 3)."""
    leaf = sample_plant_color(rng)
    other = rng.choice([[235, 235, 205], [150, 90, 80], [200, 190, 110], sample_plant_color(rng)])
    top_fraction, base_fraction = np.sort(rng.random(2)) * rng.choice([0.3, 1])
    accent = rng.choice([[250, 250, 235], [250, 225, 70], [225, 150, 200], [110, 70, 40]])
    return np.array([leaf, leaf + top_fraction * (other - leaf), leaf + base_fraction * (other - leaf), accent])


def sample_plant(rng: np.random.Generator, form: str, colors: np.ndarray, shading: float) -> Plant:
    """Sample a shoot of one of `GROWTH_FORMS`, with colors near those from `sample_species_colors`."""
    organs, fields = _FORM_SAMPLERS[form](rng)
    table = np.array(organs, float).reshape(-1, len(Organ._fields))
    organ_colors = np.where(np.isnan(table[:, -3:-2]), colors[3], colors[0])
    young_tint = 1 + rng.normal([0.15, 0.05, 0], 0.12) * (table[:, :1] < 1.5)
    variation = rng.normal(1, 0.1, (len(table), 1)) * rng.normal(1, 0.03, (len(table), 3)) * young_tint
    table[:, -3:] = organ_colors * (1 + min(2 * shading, 1) * (variation - 1))
    table[:, Organ._fields.index("sway_phase")] = rng.normal(0, rng.choice([0.3, 3]), len(table))
    bend_tilt, bend_start = _sample_tilt(rng, rng.normal(0, 0.45)), rng.uniform(0, 0.75)
    defaults = {
        "aging": rng.uniform(0, 1),
        "pitch": rng.choice([rng.normal(0.1, 0.2), rng.uniform(0.3, 1.25)], p=[0.8, 0.2]),
        "bend_tilts": (bend_tilt, bend_tilt + _sample_tilt(rng, rng.choice([0.3, 0.8, 2.8]) * rng.random())),
        "bend_range": (bend_start, rng.uniform(bend_start + 0.2, 1.1)),
        "nutation_tilt": _sample_tilt(rng, 0.8 * rng.random() ** 2),
        "cycle_count": rng.uniform(0.5, 4) * rng.choice([-1, 1]),
        "wave_tilts": rng.normal(0, 0.2 * rng.random(), (3, 2)) @ [1, 1j],
        "hook_tilt": 0j,
        "hook_depth": 1.0,
        "hook_length": 1.0,
        "unhooking_time": 0.0,
        "coil_radius": 0.0,
        "coil_tilt": 0j,
        "free_length": 0.0,
        "twist": rng.normal(0, 1),
        "leaf_sway": 0.45 * rng.random() ** 1.5,
    }
    return Plant(
        form,
        stem_colors=colors[1:3] * rng.normal(1, 0.06),
        organs=Organ(*table.T[..., None]),
        shading=shading,
        has_veins=shading > 0.1 and rng.random() < 0.6,
        **defaults | fields,
    )
