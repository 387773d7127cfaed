"""Two students and two reviewers, over plain HTTP, with a host name that only this Chromium maps to loopback."""

import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

FETCH_SCRIPT = """async ([url, body]) => {
    const response = await fetch(url, body ? {method: "POST", body: JSON.stringify(body)} : {});
    return [response.status, await response.text()];
}"""
TRACKS_CSV = "frame_number,Apex x (px),Apex y (px)\n" + "".join(
    f"{frame},{100 + 3 * frame},{80 + frame}\n" for frame in range(12)
)


@pytest.fixture
def class_server(chromium, chromium_path, open_app_page, tmp_path):
    command = [Path(sys.executable).with_name("plantweb"), "serve", "--class", "--host", "127.0.0.1"]
    options = ["--host-resolver-rules=MAP class.test 127.0.0.1", "--no-proxy-server"]
    with (
        subprocess.Popen([*command, "--data", tmp_path / "data"], stdout=subprocess.PIPE, encoding="utf-8") as server,
        chromium.browser_type.launch(executable_path=chromium_path, args=options) as browser,
    ):
        try:
            lines = takewhile(lambda line: "Ctrl+C" not in line, server.stdout)
            output = "".join(lines).replace("127.0.0.1", "class.test")
            credentials = dict(re.findall(r"(?m)^(?:plantweb is|Class|Reviewer) (at|link|code|key):? +(\S+)", output))
            with ExitStack() as stack:

                def open_client(*, is_phone=False):
                    return stack.enter_context(open_app_page(browser, credentials["at"], is_phone=is_phone))

                yield SimpleNamespace(**credentials, open_client=open_client)
        finally:
            workers = psutil.Process(server.pid).children()
            server.terminate()
            for worker in psutil.wait_procs(workers, timeout=5)[1]:
                worker.kill()


def join_as_reviewer(class_server, name):
    reviewer = class_server.open_client()
    reviewer.page.goto("/join?reviewer")
    reviewer.page.get_by_label("Reviewer key").fill(class_server.key)
    reviewer.submit_text("Your name", name)
    reviewer.expect_text("Invite the class")
    return reviewer


def test_students_access_own_recordings_and_reviewers_all(class_server, tmp_path):
    ann, bo = class_server.open_client(is_phone=True), class_server.open_client()
    ann.page.goto(class_server.link)
    assert "#" not in ann.page.url and not ann.page.evaluate("isSecureContext")
    ann.submit_text("Your name", "Ann <b>")
    (tmp_path / "Her bean.csv").write_text(TRACKS_CSV)
    ann.set_upload_files(tmp_path / "Her bean.csv")
    ann.expect_frame(0)
    ann.submit_text("Genotype", "her line")
    ann.click_button("Check the result")
    ann.expect_text("History")
    expect(ann.get_button("Approve")).to_be_hidden()
    ann_id = re.search(r"recording=(\w+)", review_url := ann.page.url)[1]
    ann_api_url = f"/api/recordings/{ann_id}/"
    status, tracks = ann.page.evaluate(FETCH_SCRIPT, [ann_api_url + "downloads/tracks.csv"])
    assert status == 200

    # Bo opens Ann's URL, and is asked for the class code first.
    bo.page.goto(review_url)
    bo.page.get_by_label("Class code").fill(class_server.code.lower().replace("-", " "))
    bo.submit_text("Your name", "Bo")
    bo.expect_text("That recording is not among yours.")
    bo.click_button("Choose a recording")
    bo.expect_text("Nothing here yet")
    move_event = {"number": 1, "seen": 99, "edit": {"kind": "move", "track": 1, "frame": 3, "x": 5, "y": 6}}
    sync_request = {"sender": "bo", "known": 0, "events": [move_event]}
    for request in (
        ["frames/0.jpg"],
        ["downloads/tracks.csv"],
        ["downloads/recording.zip"],
        ["edits/review", sync_request],
    ):
        assert bo.page.evaluate(FETCH_SCRIPT, [ann_api_url + request[0], *request[1:]])[0] == 404
    (tmp_path / "His pea.csv").write_text(TRACKS_CSV.replace(",80\n", ",81\n"))
    bo.set_upload_files(tmp_path / "His pea.csv")
    bo.expect_text("Check the result")
    bo_id = re.search(r"recording=(\w+)", bo.page.url)[1]
    assert "her line" not in bo.page.content()
    assert ann.page.evaluate(FETCH_SCRIPT, [ann_api_url + "downloads/tracks.csv"]) == [200, tracks]
    for request in (["frames/0.jpg"], ["downloads/recording.zip"], ["edits/review", sync_request]):
        assert ann.page.evaluate(FETCH_SCRIPT, [f"/api/recordings/{bo_id}/{request[0]}", *request[1:]])[0] == 404

    # A reviewer sees each recording's owner, corrects, approves and downloads.
    reviewer, colleague = join_as_reviewer(class_server, "Dr X"), join_as_reviewer(class_server, "Dr Y")
    colleague.page.get_by_role("link", name="Recordings").click()
    expect(colleague.page.locator(".plantweb-card")).to_have_text(
        [re.compile("Bo · His pea"), re.compile("Ann <b> · Her beanher line")]
    )
    reviewer.page.get_by_role("link", name="Ann <b>").click()
    personal_link = reviewer.page.get_by_label("Personal link", exact=True).input_value()
    reviewer.page.get_by_role("link", name="Her bean").click()
    reviewer.fill_label("Treatment", "plant 1", "shade")
    reviewer.click_button("Approve")
    ann.expect_text("Approved by Dr X")
    status, summary = reviewer.page.evaluate(FETCH_SCRIPT, [ann_api_url + "downloads/summary.csv"])
    assert status == 200 and "shade" in summary

    # New codes: the colleague's open tab is redirected to /join, and Ann's link still opens her work only.
    reviewer.page.get_by_role("link", name="Class", exact=True).click()
    for section, button in (
        ("Change the class code", "Make a new code"),
        ("Change the reviewer key", "Make a new key"),
    ):
        reviewer.page.get_by_text(section).click()
        with reviewer.page.expect_navigation():
            reviewer.click_button(button)
    expect(reviewer.page.get_by_label("The new reviewer key")).not_to_have_value(class_server.key)
    colleague.expect_text("Join the class")
    colleague.page.goto(class_server.link)
    colleague.submit_text("Your name", "Cy")
    colleague.expect_text("This class link is out of date")
    colleague.page.goto(personal_link.replace("127.0.0.1", "class.test"))
    expect(colleague.page.locator(".plantweb-card")).to_have_text([re.compile("Her bean.*Approved by Dr X")])
    assert bo.page.evaluate(FETCH_SCRIPT, [f"/api/recordings/{bo_id}/downloads/tracks.csv"])[0] == 200


def hand_in_table(student, name, link, table_path, step_px):
    """Join, upload a table of one plant with a ruler, choose the assignment and a genotype, and hand in."""
    header = (
        "frame_number,Apex x (px),Apex y (px),Ruler 0mm x (px),Ruler 0mm y (px),Ruler 10mm x (px),Ruler 10mm y (px)"
    )
    rows = [f"{frame},{100 + step_px * frame},80,20,20,40,20" for frame in range(12)]
    table_path.write_text("\n".join([header, *rows]))
    student.page.goto(link)
    student.submit_text("Your name", name)
    student.expect_text("To do: upload a recording")
    student.set_upload_files(table_path)
    student.expect_frame(0)  # until the viewer has loaded, it moves the list, which closes it
    student.page.get_by_role("combobox", name="Assignment").click()
    student.page.get_by_role("option", name="Week <b>1").click()
    student.expect_text("choose each plant's genotype")
    student.open_step("Review")
    student.expect_text("Choose the genotype of plant 1")
    expect(student.get_button("Hand in")).to_be_disabled()
    student.page.get_by_label("Genotype of plant 1").select_option("pgm")
    student.click_button("Hand in")
    student.expect_text("To review: handed in")
    return re.search(r"recording=(\w+)", student.page.url)[1]


def test_assignment_goes_from_creation_to_the_marking_table(class_server, tmp_path):
    reviewer = join_as_reviewer(class_server, "Dr X")
    reviewer.page.get_by_role("link", name="New assignment").click()
    for label, text in {"Title": "Week <b>1", "One frame every": "2 min", "Genotypes": "Col-0\npgm"}.items():
        reviewer.page.get_by_label(label).fill(text)
    reviewer.click_button("Create the assignment")
    ann, bo = class_server.open_client(is_phone=True), class_server.open_client()
    ann_id = hand_in_table(ann, "Ann Abara", class_server.link, tmp_path / "clip.csv", 2)
    hand_in_table(bo, "Bo Berg", class_server.link, tmp_path / "clip.csv", 4)

    # Ann's recording is skipped and Bo's is approved. Then hers is returned, and she hands it in again.
    reviewer.page.goto("/review_queue")
    reviewer.click_button("Start with the most doubtful")
    reviewer.expect_text("Ann Abara · clip")
    reviewer.page.get_by_role("link", name="Skip this one").click()
    reviewer.expect_text("Bo Berg · clip")
    reviewer.expect_frame(0)
    reviewer.page.get_by_text("History", exact=True).click()
    reviewer.click_button("Revert")
    expect(reviewer.page.get_by_label("Genotype of plant 1")).to_have_value("")
    reviewer.click_button("Reapply")
    reviewer.expect_text("Redid: Gave plant 1 genotype “pgm”")
    reviewer.click_button("Approve and open the next")
    reviewer.click_button("Start with the most doubtful")
    reviewer.click_button("Return with a note")
    reviewer.page.locator("textarea").fill("It is the wild type.")
    reviewer.click_button("Return the recording")
    ann.expect_text("It is the wild type.")
    ann.page.get_by_label("Genotype of plant 1").select_option("Col-0")
    ann.click_button("Hand in again")
    ann.expect_text("handed in again")
    reviewer.page.goto("/class")
    expect(reviewer.page.locator("[data-stage]")).to_have_text(["", "", "Ann Abara", "", "Bo Berg"])

    # No new route gives Bo any of Ann's work, and the released comparison names nobody.
    assignment_url = reviewer.page.get_by_role("link", name="Edit").get_attribute("href")
    comparison_url = reviewer.page.get_by_role("link", name="anonymous comparison").get_attribute("href")
    for request, expected_status in (
        ([f"/api/recordings/{ann_id}/hand-in", {}], 404),
        ([f"/api/recordings/{ann_id}/history", {}], 404),
        ([f"{assignment_url}/marking.csv"], 403),
        ([f"{assignment_url}/release", {}], 403),
        (["/class/erase", {}], 403),
        ([comparison_url], 400),
    ):
        assert bo.page.evaluate(FETCH_SCRIPT, request)[0] == expected_status, request
    reviewer.page.get_by_text("Release the comparison to the class").click()
    reviewer.click_button("Release it")
    reviewer.expect_text("The comparison is released")
    bo.page.goto(f"/imported?first={ann_id}")
    expect(bo.page.get_by_role("link", name="comparison of the whole class")).to_have_attribute("href", comparison_url)
    status, report = bo.page.evaluate(FETCH_SCRIPT, [comparison_url])
    assert status == 200 and "Col-0" in report
    assert not re.search(f"Abara|{ann_id}|the wild type", report + bo.page.content())

    with reviewer.page.expect_download() as download:
        reviewer.page.get_by_role("link", name="Download the marking table").click()
    table = pd.read_csv(download.value.path())
    assert table[["student", "status", "genotype"]].to_numpy().tolist() == [
        ["Ann Abara", "handed in", "Col-0"],
        ["Bo Berg", "approved", "pgm"],
    ]
    assert table.mean_speed_mm_h.tolist() == pytest.approx([30, 60], rel=0.01)
