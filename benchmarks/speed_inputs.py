"""The inputs of speed.py. Each is generated in its own directory, and is reused by the next run."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from looping import write_looped_video

from plantweb.corrections import Label
from plantweb.library.service import Library
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import save_result
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline import inputs
from plantweb.synthetic.examples import write_root_example
from plantweb.synthetic.roots.scene import RootScene
from plantweb.synthetic.shoots.scene import SHOOT_SCENE_SIZE, ShootScene, SyntheticPlant

SOURCE, RESULT = "source", "result.npz"
CALIBRATION = Calibration(0.25, 120)
SWAY_FRAMES, PHOTO_SWAY_FRAMES = 30, 20
BITS_PER_PIXEL_AND_S = 6  # as a phone spends
PHOTO_GRAIN_LEVELS = 2  # of 255, which makes a twelve-megapixel JPEG about as large as a camera's
STEM_POINTS, JITTER_PX = 16, 0.3
HIDDEN_FRACTION = 0.002  # of the tips, so that no two long tracks have the same times
ROOTS, SCANS, ROOT_POINTS, SCAN_SIZE = 500, 147, 20, (15300, 4096)
DISTINCT_RESULT_COUNT = (
    30  # results in a library; its other recordings are copies of these under other names and hashes
)


@dataclass(frozen=True)
class Case:
    title: str
    draw: Callable[[Path], None]
    setup: Setup | None = None  # None for a library
    tracked_by: tuple[str, ...] = ()  # interfaces; if the app is not among them, it is given the drawn `RESULT`
    large: bool = True
    track_budget_s: float | None = None

    def prepare_directory(self, inputs: Path, name: str) -> Path:
        """Return the case's input directory, generating it atomically if it is missing."""
        if not (directory := inputs / name).exists():
            shutil.rmtree(partial_directory := inputs / f"{name}.part", ignore_errors=True)
            partial_directory.mkdir(parents=True)
            self.draw(partial_directory)
            partial_directory.rename(directory)
        return directory


def find_source(directory: Path) -> Path:
    return next(directory.glob(f"{SOURCE}*"))


def _create_plants(count: int, period: int) -> tuple[SyntheticPlant, ...]:
    if count == 1:
        return (SyntheticPlant(330 + 380j, sway_deg=12, period=period, seed=5),)
    appearance = {"radius": 5, "sway_deg": 5, "period": period}
    return tuple(
        SyntheticPlant(130 + 52 * index + 380j, 150 + 90 * (index % 2), phase=index, seed=index, **appearance)
        for index in range(count)
    )


def _create_setup(plants: tuple[SyntheticPlant, ...], size: tuple[int, int]) -> Setup:
    tips = (plant.compute_centerline(0)[0] * size[0] / SHOOT_SCENE_SIZE[0] for plant in plants)
    return Setup(tips=tuple(Point(round(tip.real, 1), round(tip.imag, 1)) for tip in tips), calibration=CALIBRATION)


def _render_images(plants: tuple[SyntheticPlant, ...], size: tuple[int, int], frames: int) -> list[np.ndarray]:
    """Large pictures are enlarged, and get their fine detail from grain."""
    scene, whole = ShootScene(plants), (size[0], size[0] * SHOOT_SCENE_SIZE[1] // SHOOT_SCENE_SIZE[0])
    return [cv2.resize(scene.render_frame(frame), whole)[: size[1]] for frame in range(frames)]


def _draw_video(plants: tuple[SyntheticPlant, ...], size: tuple[int, int], frames: int, directory: Path) -> None:
    sway = _render_images(plants, size, SWAY_FRAMES)
    write_looped_video(
        directory / f"{SOURCE}.mp4", sway, frames // SWAY_FRAMES, BITS_PER_PIXEL_AND_S * size[0] * size[1]
    )
    save_result(_simulate_shoot_tracking(plants, frames, size[0] / SHOOT_SCENE_SIZE[0]), directory / RESULT)


def _draw_photos(plants: tuple[SyntheticPlant, ...], size: tuple[int, int], count: int, directory: Path) -> None:
    (photos := directory / SOURCE).mkdir()
    grain = np.random.default_rng(0).normal(0, PHOTO_GRAIN_LEVELS, (size[1] + count, size[0], 1)).astype(np.int8)
    for number, image in enumerate(_render_images(plants, size, PHOTO_SWAY_FRAMES)):
        grainy = cv2.add(image, grain[number:][: size[1]].repeat(3, axis=2), dtype=cv2.CV_8U)
        cv2.imwrite(str(photos / f"{number}.jpg"), cv2.cvtColor(grainy, cv2.COLOR_RGB2BGR))
    for number in range(PHOTO_SWAY_FRAMES, count):
        (photos / f"{number}.jpg").hardlink_to(photos / f"{number % PHOTO_SWAY_FRAMES}.jpg")


def _simulate_shoot_tracking(plants: tuple[SyntheticPlant, ...], frames: int, zoom: float = 1) -> Tracking:
    """The true stems with a tracker's jitter, seen by a camera that stands still."""
    sways = (
        np.array([plant.compute_centerline(frame)[::-1] for frame in range(int(plant.period))]) for plant in plants
    )
    stems = zoom * np.array([np.resize(sway, (frames, sway.shape[1])) for sway in sways])
    stems = stems[..., np.linspace(0, stems.shape[2] - 1, STEM_POINTS).astype(int)]
    stems += np.random.default_rng(0).normal(0, JITTER_PX, (*stems.shape, 2)) @ [1, 1j]
    track, frame, _ = np.indices(stems.shape)
    tracking = _build_tracking(track + 1, frame, stems.real, stems.imag)
    hidden = np.random.default_rng(0).random(len(tracking.table)) < HIDDEN_FRACTION
    tracking.table.loc[hidden, "status"] = "interpolated"
    return tracking


def _build_tracking(*coordinates: np.ndarray) -> Tracking:
    """From the track, frame, x and y of every point, each with the shape (tracks, frames, points)."""
    curves = pd.DataFrame(dict(zip(("track", "frame", "x_px", "y_px"), map(np.ravel, coordinates), strict=True)))
    _, frames, points = coordinates[0].shape
    table = curves[points - 1 :: points].reset_index(drop=True).assign(confidence=0.9, status="tracked")
    return Tracking(table, np.tile(np.eye(2, 3), (frames, 1, 1)), curves)


def _draw_roots(directory: Path) -> None:
    """One primary along the scan, and laterals to both sides, all present in every scan. The scans are a texture."""
    (scans := directory / SOURCE).mkdir()
    (width, height), rng = SCAN_SIZE, np.random.default_rng(0)
    texture = rng.integers(120, 255, (height // 16, width // 16, 3), np.uint8)
    cv2.imwrite(str(scans / "0.jpg"), cv2.resize(texture, SCAN_SIZE), (cv2.IMWRITE_JPEG_QUALITY, 60))
    for scan in range(1, SCANS):
        (scans / f"{scan}.jpg").hardlink_to(scans / "0.jpg")
    track, frame, point = np.indices((ROOTS, SCANS, ROOT_POINTS))
    along = point / (ROOT_POINTS - 1) * (0.2 + 0.8 * frame / SCANS)
    x = np.where(track, 100 + 30 * track + 20 * np.sin(9 * along), 100 + 15000 * point / (ROOT_POINTS - 1))
    y = height / 2 + np.where(track, (-1) ** track * (600 + track * 37 % 1200) * along, 0)
    tracking = _build_tracking(track + 1, frame, x, y + rng.normal(0, JITTER_PX, y.shape))
    table, lateral = tracking.table, tracking.table.track > 1
    table["root_class"], table["parent"] = np.where(lateral, "lateral", "primary"), np.where(lateral, 1, np.nan)
    table["plant"], table["length_px"] = 1, np.where(lateral, abs(table.y_px - height / 2), 15000)
    save_result(tracking, directory / RESULT)


def _draw_library(count: int, directory: Path) -> None:
    """A wild type and one of two mutants in each recording of 120 frames, in the light or the dark."""
    size, frames, rng, pots = (320, 240), 120, np.random.default_rng(0), []
    for _ in range(DISTINCT_RESULT_COUNT):
        sways = rng.normal([[26, 40], [16, 48]], 3).round()
        pots.append(
            tuple(SyntheticPlant(240 + 230 * index + 380j, sway_deg=a, period=p) for index, (a, p) in enumerate(sways))
        )
    _draw_video(pots[0], size, frames, directory)
    clip = inputs.read_clip_metadata(video := find_source(directory))
    trackings = [_simulate_shoot_tracking(plants, frames, size[0] / SHOOT_SCENE_SIZE[0]) for plants in pots]
    with closing(Library(directory / "data")) as library:
        for number in range(count):
            model = number % DISTINCT_RESULT_COUNT
            labels = {"name": f"Pot {number + 1}", "genotype": "Col-0", "treatment": ("light", "dark")[model % 2]}
            setup, own = replace(_create_setup(pots[model], size), **labels), replace(clip, sha256=f"{number:064}")
            mutant = Label(2, genotype=("pgm", "scr")[model // 2 % 2])
            library.add_with_result(video, setup, trackings[model], [mutant], copy=True, clip=own)


def copy_caches(library: Library, oldest_first: list[Recording]) -> None:
    """Copy each distinct recording's summary file to its duplicates, in place of minutes of precomputation."""
    reviews = library.get_all_reviews()
    paths = [SummaryFile(recording, reviews[recording.id][0]).path for recording in oldest_first]
    for number, path in enumerate(paths[DISTINCT_RESULT_COUNT:]):
        shutil.copyfile(paths[number % DISTINCT_RESULT_COUNT], path)


def _create_video_case(title: str, shoots: int, size: tuple[int, int], frames: int, **options: object) -> Case:
    plants = _create_plants(shoots, SWAY_FRAMES)
    return Case(title, partial(_draw_video, plants, size, frames), _create_setup(plants, size), **options)


_ALL, _PHOTO_SIZE, _PHOTOGRAPHED = ("app", "command", "API"), (4000, 3000), _create_plants(1, PHOTO_SWAY_FRAMES)
_SEEDS = tuple(Point(seed.real, seed.imag) for seed in RootScene().seeds)
CASES = {
    "short": _create_video_case("60 frames at 640 x 480", 1, SHOOT_SCENE_SIZE, 60, tracked_by=_ALL, large=False),
    "usual": _create_video_case(
        "300 frames at 640 x 480", 1, SHOOT_SCENE_SIZE, 300, tracked_by=_ALL, large=False, track_budget_s=2
    ),
    "long": _create_video_case("15,000 frames at 320 x 240", 1, (320, 240), 15_000, tracked_by=("app",)),
    "4k": _create_video_case("60 frames at 3840 x 2160", 1, (3840, 2160), 60, tracked_by=_ALL),
    "photos": Case(
        "200 photos of 4000 x 3000",
        partial(_draw_photos, _PHOTOGRAPHED, _PHOTO_SIZE, 200),
        _create_setup(_PHOTOGRAPHED, _PHOTO_SIZE),
        tracked_by=("app",),
    ),
    "ten": _create_video_case("Ten shoots in 120 frames", 10, SHOOT_SCENE_SIZE, 120, tracked_by=("app", "API")),
    "ten-long": _create_video_case("Ten shoots in 15,000 frames", 10, (320, 240), 15_000),
    "scans": Case(
        "Two seedlings in 24 scans",
        lambda directory: write_root_example(directory / SOURCE),
        Setup(kind="roots", sources=_SEEDS, calibration=CALIBRATION),
        tracked_by=("app", "command"),
        large=False,
    ),
    "roots": Case(
        "500 roots in 147 scans of 15300 x 4096",
        _draw_roots,
        Setup(kind="roots", sources=(Point(100, SCAN_SIZE[1] / 2),), calibration=CALIBRATION),
    ),
    "class": Case("A library of 30 recordings", partial(_draw_library, DISTINCT_RESULT_COUNT), large=False),
    "library": Case("A library of 1,000 recordings", partial(_draw_library, 1000)),
}
