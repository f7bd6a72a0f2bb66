_target_: roadrank.training.losses.Focal
gamma: 2.0
