"""Root tip tracking in a series of scans. The entry point is `plantweb.roots.tracker.run_root_tracker`."""

ROOT_TRACKER_VERSION = "12"  # increment when results change, to invalidate cached results
ROOT_TRACKING_METHODS = ("default", "forward", "backward")
ROOT_RESOLUTIONS = ("high", "low")  # the two superpixel sizes of Alabart's thesis
ROOT_POLARITIES = ("auto", "dark", "bright")  # of the roots against their background
ROOT_PLANT_TYPES = ("auto", "dicot", "cereal")  # only a cereal has seminal roots
