"""Shoot apex tracking: the default tracker and the published methods."""

# Increment after any change to the weights or a tracker, to invalidate cached results.
APEX_TRACKER_VERSION = "6"
APEX_TRACKING_METHODS = ("default", "unet", "klt", "block")
TRAINABLE_APEX_METHODS = APEX_TRACKING_METHODS[:2]  # the methods that use a network
