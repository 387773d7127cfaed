"""Atomic writes, random ids and ZIP files."""
