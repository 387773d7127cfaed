"""Edits, undo and redo, the audit log, approval and per-recording summaries."""
