_target_: roadrank.training.losses.Focal
gamma: 2.0  # the customary value for focal loss; not tuned here
