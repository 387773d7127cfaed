"""Questions about an input, separate plants, and videos among other files."""

import errno
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.classroom.roster import Classroom, User
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.ingest.questions import ImportOptions
from plantweb.library.service import Library
from plantweb.library.storage.quota import StorageQuota
from plantweb.model.timeline import AmbiguousTimelineError, SeveralSeriesError

AMBIGUOUS_NAMES = ["01-02-2025.png", "02-01-2025.png"]
DATED_NAMES = [f"2025-03-0{day}.png" for day in (1, 2, 3, 4)]
SEPARATE = ImportOptions(separate_series=True)


@pytest.fixture
def two_plants(tmp_path, write_photos):
    for seed, plant in enumerate(("a", "b")):
        write_photos(tmp_path / "plants" / plant, DATED_NAMES, seed)
    return tmp_path / "plants"


def join_messages(recording):
    return " ".join(finding.message for finding in recording.clip.findings)


def test_ambiguous_upload_survives_restart_and_is_imported_with_answer(library, tmp_path, write_photos):
    upload = library.uploads.create_from_path(write_photos(tmp_path / "pea", AMBIGUOUS_NAMES))
    with pytest.raises(AmbiguousTimelineError):
        library.add_upload(upload, "roots")
    with closing(Library(library.root)) as restarted:
        question = restarted.list_upload_questions()[upload]
        assert {alternative.assumption for alternative in question.alternatives} >= {"day-first", "month-first"}
        recording = restarted.add_upload(upload, question.kind, ImportOptions(("day-first",)))
        assert restarted.list_upload_questions() == {}
    assert (recording.setup.kind, recording.clip.names) == ("roots", ("02-01-2025.png", "01-02-2025.png"))
    assert recording.clip.times_s == (0, 30 * 86400)


@pytest.mark.parametrize("layout", ["directory", "zip", "linked"])
def test_separate_plants_become_one_recording_each(library, two_plants, layout, tmp_path):
    source = Path(shutil.make_archive(two_plants, "zip", two_plants)) if layout == "zip" else two_plants
    add_recording = library.add_linked_source if layout == "linked" else library.add_upload
    subject = str(source) if layout == "linked" else library.uploads.create_from_path(source)
    with pytest.raises(SeveralSeriesError):
        add_recording(subject, "shoots")
    assert library.list_recordings() == []
    first, second = library.list_group(add_recording(subject, "shoots", SEPARATE).id)
    assert [(member.title, member.clip.frames) for member in (first, second)] == [("a", 4), ("b", 4)]
    assert library.get_preview(first.id, 0) != library.get_preview(second.id, 0)
    assert library.propose_timeline(second.id) is None
    library.erase_recording(first.id)
    with (tmp_path / "archive.zip").open("wb") as file:
        write_archive(library, [second.id], file)
    assert import_archive(library, tmp_path / "archive.zip")[0].clip == second.clip


def test_separate_recording_keeps_student_name_and_assignment(library, two_plants):
    upload = library.uploads.create_from_path(two_plants)
    id = library.add_upload(upload, "shoots", ImportOptions(("one-series",))).id
    library.database.execute("UPDATE recordings SET student = 'Ann', assignment = 'week-1'")
    members = library.list_group(library.separate_recording(id).id)
    assert [(member.student, member.assignment_id) for member in members] == [("Ann", "week-1")] * 2


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_unrelated_scans_belong_to_their_student_and_count_once(
    library, tmp_path, write_photos, monkeypatch, has_hard_links
):
    def reject_link(*_):
        raise OSError(errno.EPERM, "no hard links")

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", reject_link)
    for seed in range(10):
        directory = write_photos(tmp_path / "scans", [f"plant{seed}.png"], seed)
    (directory / "notes.pdf").write_bytes(b"%PDF")
    ann, bo = (User(name, Classroom(library.root).add_student(name).id) for name in ("Ann", "Bo"))
    client, upload = AuthorizedLibrary(library, ann), library.uploads.create_from_path(directory, ann.owner)
    with pytest.raises(SeveralSeriesError):
        client.add_upload(upload, "roots")
    assert list(client.list_upload_questions()) == [upload]
    assert AuthorizedLibrary(library, bo).list_upload_questions() == {}
    group = client.list_group(client.add_upload(upload, "roots", SEPARATE).id)
    assert [(member.title, member.owner) for member in group] == [(f"plant{n}", ann.owner) for n in range(10)]
    assert "notes.pdf" in join_messages(group[0])
    used_bytes = StorageQuota(
        library.recording_store, tmp_path / "no previews", lambda owner: {owner}
    ).compute_used_bytes(ann.owner)
    assert used_bytes < sum(path.stat().st_size for path in directory.iterdir()) + 10 * 200


@pytest.mark.parametrize("other_name", ["ruler.png", "bean.png", "notes.pdf", "points.csv", "broken.mov"])
def test_video_is_added_and_other_file_is_named(library, video, tmp_path, write_photos, other_name):
    directory = write_photos(tmp_path / "files", ["image.png"])
    (directory / "image.png").rename(directory / other_name)
    if not other_name.endswith(".png"):
        (directory / other_name).write_text("text")
    shutil.copy(video, directory / "bean.mp4")
    recording = library.add_from_path(directory)
    assert (recording.title, recording.clip.frames, len(library.list_recordings())) == ("bean", 40, 1)
    assert other_name in join_messages(recording)


def test_video_beside_series_is_added_unless_it_belongs_to_a_live_photo(library, video, tmp_path, write_photos):
    directory = write_photos(tmp_path / "pea", DATED_NAMES)
    for name in ("bean.mp4", "2025-03-01.mov"):
        shutil.copy(video, directory / name)
    series = library.add_from_path(directory)
    assert {recording.title: recording.clip.frames for recording in library.list_recordings()} == {"pea": 4, "bean": 40}
    assert "2025-03-01.mov" in join_messages(series) and "bean.mp4 was added" in join_messages(series)
    assert library.list_group(series.id) == []


def test_only_invalid_videos_are_rejected_by_name(library, tmp_path):
    (directory := tmp_path / "files").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (directory / name).write_text("text")
    with pytest.raises(InputError, match=r"a\.mp4 was not added.*b\.mp4 was not added"):
        library.add_from_path(directory)


def test_loose_images_are_named_after_their_files(library, write_photos, tmp_path):
    paths = sorted(write_photos(tmp_path / "photos", [f"dish3_{index}.png" for index in (8, 9, 10)]).iterdir())
    upload_id = library.uploads.create(files=[(path.name, path.stat().st_size) for path in paths])
    for index, path in enumerate(paths):
        library.uploads.write_chunk(upload_id, index, 0, path.read_bytes())
    assert library.add_upload(upload_id, "roots").title == "dish3_8 to dish3_10"
