"""The trackers of Mao et al. (2023): U-Net, KLT and block matching."""
