"""The network of the default shoot tracker."""
