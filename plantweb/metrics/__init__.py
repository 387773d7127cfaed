"""Tables of tracks in, tables of measurements out. No module here reads an image."""
