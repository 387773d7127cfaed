import pytest

from plantweb.plots import fonts
from plantweb.plots.static_images import render_chart_images
from plantweb.plots.style import Chart, make_base_layout, make_line_style, make_scatter_trace


@pytest.fixture
def without_system_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_find_glyphs_by_family", lambda _: {})
    fonts.select_font_families.cache_clear()
    yield
    fonts.select_font_families.cache_clear()


def render_label(label, image_format="png"):
    trace = make_scatter_trace([0, 1], [0, 1], [0, 1], make_line_style(label, "#000000"), "")
    layout = make_base_layout(200) | {"xaxis": {"tickvals": [0], "ticktext": [f"{label}<br>n = 2"]}, "yaxis": {}}
    return next(render_chart_images([Chart("Length", label, {"data": [trace], "layout": layout})], image_format))


def test_png_transliterates_labels_without_glyphs_and_svg_keeps_them(without_system_fonts):
    assert render_label("野生型 やせい 야생") == render_label("YeShengXing yasei YaSaeng")
    assert render_label("野生型", "svg").count("野生型".encode()) == 3


def test_transliterate_labels_keeps_homophones_distinct():
    replacements = fonts.transliterate_labels(["同", "童", "Tong", "é对照"], frozenset("同童对照"))
    assert replacements == {"同": "Tong (U+540C)", "童": "Tong (U+7AE5)", "é对照": "éDuiZhao"}


def test_select_font_families_falls_back_to_installed_font():
    # Of Matplotlib's own fonts, STIX has this character and DejaVu Sans does not.
    families, missing = fonts.select_font_families(frozenset("a\N{MATHEMATICAL SCRIPT CAPITAL A}"))
    assert families[0] == "DejaVu Sans" and len(families) == 2 and not missing
    assert render_label("\N{MATHEMATICAL SCRIPT CAPITAL A}") != render_label("\N{MATHEMATICAL SCRIPT CAPITAL C}")
