import io
import struct
import zipfile

import pytest
from numpy.lib import format as npy

from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.ingest.archive_import import import_archive
from plantweb.limits import LimitError
from plantweb.model.tracks import Point


@pytest.fixture
def archive_path(library, video, add_static_result, tmp_path):
    """An archive of two shoots in 40 frames."""
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60), Point(200, 90))
    with (tmp_path / "archive.zip").open("wb") as file:
        write_archive(library, [id], file)
    return tmp_path / "archive.zip"


def append_array(path, content, stated_size=None):
    """Return a copy of the archive at `path`, whose result has one more array."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (result,) = (name for name in files if "result-" in name)
    with zipfile.ZipFile(arrays := io.BytesIO(files[result]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("curves/frame.npy", content)
    files[result] = arrays.getvalue().replace(
        *(struct.pack("<I", size) for size in (len(content), stated_size or len(content)))
    )
    with zipfile.ZipFile(modified_path := path.with_name("changed.zip"), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return modified_path


def build_npy_header(shape, dtype):
    npy.write_array_header_1_0(file := io.BytesIO(), {"shape": shape, "descr": dtype, "fortran_order": False})
    return file.getvalue()


def test_import_archive_enforces_and_names_each_limit(library, archive_path, monkeypatch):
    exceeded_limits = {
        "FILE_BYTES": "1k",
        "ZIP_BYTES": "1k",
        "ZIP_ENTRIES": "3",
        "FRAMES": "39",
        "TRACKS": "1",
        "CELLS": "500",
    }
    for name, amount in (exceeded_limits | {"VIDEO_PIXELS": "10k"}).items():
        with monkeypatch.context() as patch, pytest.raises(LimitError, match=f"PLANTWEB_MAX_{name}"):
            patch.setenv(f"PLANTWEB_MAX_{name}", amount)
            import_archive(library, archive_path)
    assert len(library.list_recordings()) == 1 == len(import_archive(library, archive_path))


def test_import_archive_rejects_array_with_false_size(library, archive_path):
    for shape, dtype in [((10**10,), "<f8"), ((10**10,), "<U0"), ((10**10, 0), "<f8"), ((10**4,), "<U1000000")]:
        with pytest.raises(LimitError, match="PLANTWEB_MAX_CELLS"):
            import_archive(library, append_array(archive_path, build_npy_header(shape, dtype)))
    with pytest.raises(InputError, match="damaged"):
        import_archive(
            library, append_array(archive_path, build_npy_header((0,), "<f8") + bytes(1_234_567), stated_size=128)
        )
