_target_: roadrank.training.losses.Pairwise
# The rest of the loss is cross-entropy.
ranking_share: 0.7
