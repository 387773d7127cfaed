"""Train and fine-tune the network of the default shoot tracker."""
