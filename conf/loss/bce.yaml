_target_: roadrank.training.losses.CrossEntropy
