"""The fine-tuning page, and the choice of weights in the set-up."""

from dataclasses import replace
from types import SimpleNamespace

import streamlit as st

from plantweb.library.storage.trained_weights import WeightsStore
from plantweb.web.ui import fine_tuning


def get_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_reviewer_queues_job_and_selects_its_weights(open_page, library, lost_tip_recording, monkeypatch):
    id = lost_tip_recording.id
    assert "No recording has been corrected" in open_page("fine_tuning").info[0].value
    assert not open_page("upload", lost_tip_recording).selectbox
    library.submit_review(id, "approved", "", "Ada", library.get_revision(id))
    monkeypatch.setattr(fine_tuning, "time", SimpleNamespace(sleep=lambda duration_s: st.stop()))
    app = open_page("fine_tuning")
    assert app.multiselect[0].value == [id]
    assert "Give the weights a name" in get_html(app.button[0].click().run())
    app.text_input[0].input("<b>Beans")
    assert "&lt;b&gt;Beans: for shoots, from 1 recording" in get_html(app.button[0].click().run())
    assert [button.label for button in app.button] == ["Fine-tune", "Cancel"]

    ((record, _),) = library.list_fine_tuning_jobs()
    WeightsStore(library.root).save_record(replace(record, state="done", sha256="a" * 64))
    app = open_page("upload", lost_tip_recording)
    assert app.selectbox[0].options == ["Those of plantweb", "<b>Beans"]
    assert not app.selectbox[0].set_value("a" * 64).run().exception
    assert library.get_recording(id).setup.weights == "a" * 64

    assert not open_page("fine_tuning").button(f"remove-weights-{record.id}").click().run().exception
    assert open_page("upload", lost_tip_recording).selectbox[0].options[1].startswith("Not in this library")
