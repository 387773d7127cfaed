"""Resumable uploads and their atomic import as recordings."""
