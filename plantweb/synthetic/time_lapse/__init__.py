"""Random time-lapses of growing shoots, with ground truth, on which the default shoot tracker is trained."""
