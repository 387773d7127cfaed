"""Readers and writers for CSV, XLSX, RSML and Plant Tracer files."""
