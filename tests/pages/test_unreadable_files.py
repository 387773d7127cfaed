"""The set-up's list of a series' unreadable files."""

import shutil

import pytest

from plantweb.web.urls import build_frame_url

NAMES = [f"2025-03-0{day}.png" for day in (1, 2, 3, 4, 6)]


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-60])


@pytest.mark.parametrize("kind", ["roots", "shoots"])
def test_setup_lists_and_removes_unreadable_files(open_page, library, tmp_path, write_photos, kind):
    directory = write_photos(tmp_path / "scans", NAMES)
    truncate_file(directory / NAMES[0])
    (directory / NAMES[2]).rename(renamed := directory / "2025-03-03 &amp.png")
    renamed.write_text("not an image")
    recording = library.add_from_path(directory, kind)
    assert recording.clip.first_readable_frame == 1
    app = open_page("upload", recording)
    assert "2 files cannot be read: 2025-03-01.png (frame 0), 2025-03-03 &amp;amp.png (frame 2)." in get_html(app)
    assert not next(button for button in app.button if button.label.startswith("Remove them")).click().run().exception
    (clip,) = (stored.clip for stored in library.list_recordings())
    assert (clip.names, clip.times_s) == ((NAMES[1], *NAMES[3:]), (0, 2 * 86400, 4 * 86400))
    assert "cannot be read" not in get_html(app)


def test_truncated_first_image_of_zip_is_not_the_thumbnail(open_page, library, tmp_path, write_photos):
    truncate_file(write_photos(tmp_path / "scans", NAMES) / NAMES[0])
    shutil.make_archive(str(tmp_path / "scans"), "zip", tmp_path / "scans")
    recording = library.add_from_path(tmp_path / "scans.zip", "roots")
    assert recording.clip.unreadable_names == (NAMES[0],)
    assert build_frame_url(recording.id, 1) in get_html(open_page("upload"))
