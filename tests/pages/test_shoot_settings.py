"""The fields for target kinds, keyframes and the camera in Set up."""

from dataclasses import replace

from plantweb.model.tracks import Point

TIPS = Point(10, 20), Point(30, 20)


def get_radio(app, label):
    return next(radio for radio in app.radio if label in radio.label)


def click_button(app, label):
    assert not next(button for button in app.button if button.label == label).click().run().exception


def test_target_kind_is_saved_per_shoot_and_not_inherited(open_page, library, recording):
    recording = library.update_setup(recording.id, replace(recording.setup, tips=TIPS))
    app = open_page("upload", recording)
    get_radio(app, "Plant 1").set_value("point").run()
    assert library.get_recording(recording.id).setup.target_kinds == ("point", "auto")
    library.update_setup(recording.id, replace(recording.setup, tips=TIPS[1:]))
    assert get_radio(app.run(), "Plant 1").value == "auto"
    assert library.get_recording(recording.id).setup.target_kinds == ()


def test_keyframes_and_fixed_point_can_be_removed_for_published_method(open_page, library, marked_recording):
    plain_setup = replace(marked_recording.setup, method="klt")
    setup = replace(plain_setup, keyframes=((Point(11, 20, 5),),), fixed_point=Point(1, 2))
    app = open_page("upload", library.update_setup(marked_recording.id, setup))
    click_button(app, "Remove the keyframes")
    click_button(app, "Remove the fixed point")
    assert library.get_recording(marked_recording.id).setup == plain_setup


def test_stabilization_switch_keeps_result_and_is_stated_in_metrics(open_page, library, lost_tip_recording):
    assert any("no correction" in caption.value for caption in open_page("metrics", lost_tip_recording).caption)
    get_radio(open_page("upload", lost_tip_recording), "Movement of the camera").set_value("off").run()
    assert not library.get_recording(lost_tip_recording.id).setup.is_stabilized
    assert any("Stabilisation is off" in caption.value for caption in open_page("metrics", lost_tip_recording).caption)
