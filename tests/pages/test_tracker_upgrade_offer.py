from plantweb import apex
from plantweb.library.jobs.status import JobState

UPGRADE_LABEL = "Track again with this version"


def find_buttons(app, label):
    return [button for button in app.button if button.label == label]


def test_only_upgrade_button_replaces_outdated_result(library, lost_tip_recording, open_page, monkeypatch):
    id = lost_tip_recording.id
    library.submit_review(id, "approved", "", "Ada", library.get_revision(id))
    assert not find_buttons(open_page("review", lost_tip_recording), UPGRADE_LABEL)
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", "a later one")
    for page in ("tracking", "metrics"):
        open_page(page, lost_tip_recording)
    find_buttons(open_page("upload", lost_tip_recording), "Track")[0].click().run()
    assert library.get_job_status(id).state == JobState.DONE and library.get_review(id).state == "approved"

    app = open_page("review", lost_tip_recording)
    assert any("clears an approval" in text.value for text in app.markdown)
    monkeypatch.setattr("plantweb.web.ui.tracker_upgrade.open_result_or_progress", lambda *arguments: None)
    find_buttons(app, UPGRADE_LABEL)[0].click().run()
    assert library.get_job_status(id).state == JobState.QUEUED
