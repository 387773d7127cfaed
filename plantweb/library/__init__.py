"""The library: recordings, their results and their corrections, stored on disk. Its interface is `service.Library`."""
