"""From frames to an analysis, for the app, the commands and the API."""

lazy from plantweb.model.recording import Clip, Setup
lazy from plantweb.pipeline.analyze import analyse

__all__ = ["Clip", "Setup", "analyse"]
