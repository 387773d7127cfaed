"""Register the Streamlit components in frontend/components/, and receive the events of their outboxes."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from plantweb.web.assets import COMPONENTS_DIRECTORY, MODULES_URL

type ComponentEvent = dict[str, Any]


class FrontendComponent:
    """The component made of NAME.html, NAME.css and NAME.js in frontend/components/NAME/, and its subdirectories' CSS.

    Its script may send events through an `Outbox`. A component that is not `isolated` in a shadow root has no
    stylesheet, and uses the page's styles.
    """

    def __init__(self, name: str, *, isolated: bool = True) -> None:
        part_stylesheets = sorted(map(str, (COMPONENTS_DIRECTORY / name).glob("*/*.css")))
        self._mount = st.components.v2.component(
            f"plantweb_{name}",
            html=_read_files(f"{name}/{name}.html"),
            css=_read_files("shared/common.css", f"{name}/{name}.css", *part_stylesheets) if isolated else None,
            js=_build_loader_script(f"{MODULES_URL}/{name}/{name}.js"),
            isolate_styles=isolated,
        )

    def show(self, key: str, data: dict[str, Any], *state_names: str) -> Mapping[str, Any]:
        """Mount the component, and return the values that its script has set for `state_names`, which trigger reruns.

        With an outbox, call this after `acknowledge_events`, so that `data` and the acknowledgment are consistent.
        """
        callbacks: dict[str, Any] = {f"on_{name}_change": lambda: None for name in ("outbox", *state_names)}
        return self._mount(key=key, data=data | {"ack": _get_last_acknowledgment(key)}, **callbacks)


def get_unacknowledged_events(key: str) -> tuple[str, list[ComponentEvent]]:
    """Return the sender ID and the unacknowledged events of the component `key`."""
    outbox = st.session_state.get(key, {}).get("outbox") or {"sender": "", "events": []}
    sender, ack = outbox["sender"], _get_last_acknowledgment(key)
    return sender, [event for event in outbox["events"] if sender != ack["sender"] or event["number"] > ack["number"]]


def acknowledge_events(key: str) -> None:
    """Acknowledge the received events, so that the component `key` stops resending them."""
    sender, events = get_unacknowledged_events(key)
    if events:
        st.session_state[f"{key}-ack"] = {"sender": sender, "number": events[-1]["number"]}


def _get_last_acknowledgment(key: str) -> dict[str, Any]:
    return st.session_state.get(f"{key}-ack", {"sender": None, "number": 0})


def _build_loader_script(module_url: str) -> str:
    """Return a script that delegates to the default export of the module at `module_url`, a path on this server.

    Streamlit runs the script from a blob URL, against which no path resolves, and only the browser knows the origin.
    """
    return (
        f'const loading = import(location.origin + "{module_url}");\n'
        "export default async (component) => (await loading).default(component);\n"
    )


def _read_files(*relative_paths: str) -> str:
    return "".join((COMPONENTS_DIRECTORY / path).read_text(encoding="utf-8") for path in relative_paths)
