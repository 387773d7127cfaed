"""The parts of the upload page that concern a series: its questions, its timeline, and separate plants."""
