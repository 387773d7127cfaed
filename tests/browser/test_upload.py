"""The uploader and the recording list."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from plantweb.media.encoding import write_video


@pytest.fixture
def image_directory(tmp_path):
    directory = tmp_path / "window sill"
    directory.mkdir()
    for index, image in enumerate(np.random.default_rng(0).integers(0, 255, (5, 48, 64, 3), np.uint8)):
        Image.fromarray(image).save(directory / f"photo {index}.JPG")
    return directory


def test_uploader_accepts_files_directory_and_zip(desktop, image_directory):
    archive = shutil.make_archive(image_directory.parent / "series", "zip", image_directory)
    for files, input_class in (
        (sorted(image_directory.iterdir()), "files"),
        (image_directory, "folder"),
        (archive, "files"),
    ):
        desktop.upload_files(files, input_class)
        expect(desktop.page.locator(".slider")).to_have_attribute("max", "4")


def test_uploader_adds_each_video_and_reports_errors(desktop, image_directory, tmp_path):
    videos = [tmp_path / name for name in ("first.mp4", "second.mov", "third.mp4")]
    videos[1].touch()
    for video in videos[::2]:
        write_video(video, np.full((3, 48, 64, 3), 90, np.uint8))
    (tmp_path / "notes.pdf").write_bytes(b"%PDF")
    desktop.start_upload([*videos, tmp_path / "notes.pdf"])
    expect(desktop.page.get_by_role("alert")).to_contain_text(re.compile("second.mov: .*empty"))
    expect(desktop.page.get_by_role("alert")).to_contain_text("notes.pdf")
    desktop.expect_text("Added 2 of 3 videos")
    expect(desktop.page.locator(".plantweb-card b")).to_contain_text(["third", "first"])
    desktop.set_upload_files(image_directory, "folder")
    desktop.expect_frame(0)


def test_recording_is_reopened_and_deleted(desktop, image_directory):
    name = "<i>old</i> **pot** www.example.com"
    desktop.upload_files(image_directory, "folder")
    desktop.submit_text("Name", name)
    desktop.expect_text(name)
    recording_url = desktop.page.url
    desktop.page.get_by_role("link", name="All recordings").click()
    expect(desktop.page.locator(".plantweb-card b").first).to_have_text(name)
    desktop.click_button("Set up")
    desktop.expect_frame(0)
    assert desktop.page.url == recording_url

    desktop.page.go_back()
    desktop.click_button("Delete")
    desktop.click_button("Erase it now")
    expect(desktop.page.get_by_text(name)).to_have_count(0)
    desktop.page.goto(recording_url)
    desktop.expect_text("That recording is no longer in the library")
