"""Registration, thresholding, rig masks and source detection, for every root tracker."""
