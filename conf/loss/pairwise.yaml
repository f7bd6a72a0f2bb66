_target_: roadrank.training.losses.Pairwise
# RTE4SDC's published share. The rest of the loss is cross-entropy.
ranking_share: 0.7
