"""No input makes plantweb read a file that it names. Each test names a canary that would be usable if it were read."""

import os
import stat
import zipfile
from contextlib import closing, contextmanager

import numpy as np
import openpyxl
import pytest

from plantweb.errors import InputError
from plantweb.formats.rsml.reader import read_rsml
from plantweb.formats.tracks_table import read_tracks
from plantweb.library.archive.writer import write_archive
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.service import Library
from plantweb.media import open_frames
from plantweb.media.encoding import encode_jpeg, write_video

DARK, BRIGHT = np.zeros((32, 48, 3), np.uint8), np.full((32, 48, 3), 255, np.uint8)
DOCTYPES = [
    '<!DOCTYPE {root} [<!ENTITY value SYSTEM "{uri}">]>',
    '<!DOCTYPE {root} [<!ENTITY % outer SYSTEM "{uri}"> %outer;]>',
    '<!DOCTYPE {root} SYSTEM "{uri}">',
]


@contextmanager
def assert_not_accessed(canary):
    """Fail if `canary` is read or changed. Any read, also by a C library, updates an atime older than the mtime."""
    content, written_s = canary.read_bytes(), canary.stat().st_mtime
    os.utime(canary, (1, written_s))
    yield
    assert canary.stat().st_atime == 1 and canary.read_bytes() == content


def make_symlink_entry(name):
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize("start", [b"", b"\0\0\0\x08free\0\0\0\x08moov", b"RIFF\xff\xff\xff\xffAVI \n"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile canary.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{uri}\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlist_named_mp4_is_rejected(start, playlist, tmp_path):
    write_video(canary := tmp_path / "canary.mp4", [BRIGHT] * 3)
    (tmp_path / "clip.mp4").write_bytes(start + playlist.format(uri=canary.as_uri()).encode())
    with assert_not_accessed(canary), pytest.raises(InputError):
        open_frames(tmp_path / "clip.mp4")


@pytest.mark.parametrize("name", ["../canary.jpg", "..\\canary.jpg", "{path}", "/{path}"])
def test_zip_path_traversal_is_ignored(name, tmp_path):
    (canary := tmp_path / "canary.jpg").write_bytes(encode_jpeg(BRIGHT))
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(path := tmp_path / "in" / "photos.zip", "w") as archive:
        archive.writestr(name.format(path=canary), encode_jpeg(DARK))
    with assert_not_accessed(canary):
        assert open_frames(path)[0].rgb().max() == 0
    assert sorted(tmp_path.rglob("*.jpg")) == [canary]


def test_zip_symlink_is_not_followed(tmp_path):
    (canary := tmp_path / "canary.jpg").write_bytes(encode_jpeg(BRIGHT))
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr(make_symlink_entry("1.jpg"), str(canary))
    with assert_not_accessed(canary), pytest.raises(InputError, match=r"1\.jpg is not a JPEG"):
        open_frames(tmp_path / "photos.zip")


@pytest.mark.parametrize("variant", ["link", "path traversal", "link in the extracted directory"])
def test_import_archive_rejects_external_references(variant, tmp_path):
    write_video(canary := tmp_path / "canary.mp4", [BRIGHT] * 3)
    with closing(Library(tmp_path / "library")) as library:
        with (tmp_path / "ours.zip").open("wb") as file:
            write_archive(library, [library.add_from_path(canary).id], file)
        path, original = tmp_path / "changed.zip", "1/originals/canary.mp4"
        with zipfile.ZipFile(tmp_path / "ours.zip") as exported, zipfile.ZipFile(path, "w") as changed:
            for name in set(exported.namelist()) - {original}:
                traversal_name = b'"' + b"../" * 20 + canary.as_posix().encode() + b'"'
                content = exported.read(name)
                changed.writestr(
                    name, content.replace(b'"canary.mp4"', traversal_name) if variant == "path traversal" else content
                )
            if variant == "link":
                changed.writestr(make_symlink_entry(original), str(canary))
            elif variant == "link in the extracted directory":
                exported.extractall(path := tmp_path / "unpacked")
                (path / original).unlink()
                (path / original).symlink_to(canary)
        with assert_not_accessed(canary), pytest.raises(InputError, match="damaged"):
            import_archive(library, path)
        assert len(library.list_recordings()) == 1


def write_entity_canary(doctype, root, directory):
    (canary := directory / "canary.txt").write_text("7" if "ENTITY value" in doctype else '<!ENTITY value "7">')
    return canary, doctype.format(root=root, uri=canary.as_uri())


@pytest.mark.parametrize("doctype", DOCTYPES)
def test_rsml_external_entity_is_rejected(doctype, tmp_path):
    canary, start = write_entity_canary(doctype, "rsml", tmp_path)
    (tmp_path / "roots.rsml").write_text(f"{start}<rsml><metadata><user>&value;</user></metadata></rsml>")
    with assert_not_accessed(canary), pytest.raises(InputError, match="entit"):
        read_rsml(tmp_path / "roots.rsml")


@pytest.mark.parametrize("doctype", DOCTYPES)
@pytest.mark.parametrize(("part", "root"), [("xl/worksheets/sheet1.xml", "worksheet"), ("xl/workbook.xml", "workbook")])
def test_workbook_external_entity_is_rejected(doctype, part, root, tmp_path):
    canary, start = write_entity_canary(doctype, root, tmp_path)
    book = openpyxl.Workbook()
    book.active.append(["track", "frame", "x_px", "y_px"])
    book.active.append([1, 0, 5, 123])
    book.save(tmp_path / "clean.xlsx")
    with zipfile.ZipFile(tmp_path / "clean.xlsx") as clean, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as changed:
        for name in clean.namelist():
            text = clean.read(name).decode()
            if name == part:
                text = text.replace(f"<{root}", f"{start}<{root}", 1).replace("<v>123", "<v>&value;")
                text = text.replace("<sheets>", "&value;<sheets>")
            changed.writestr(name, text)
    with assert_not_accessed(canary), pytest.raises(InputError, match="damaged workbook"):
        read_tracks(tmp_path / "a.xlsx")
