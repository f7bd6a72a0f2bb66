# The chance of promoting a challenger that is only as good as the incumbent, with and without history together.
significance: 0.05
# The gain in APFD must be beyond chance above this.
min_apfd_gain: 0.0
# A campaign is clearly worse if it loses more APFD than this, and more than chance explains.
max_campaign_apfd_loss: 0.02
# One Prioritize call over gRPC. Loose enough for every recipe on a busy machine.
max_seconds_per_100_tests: 5.0
# With fewer failing or passing roads than this, the gate refuses to judge.
min_roads_of_each_outcome: 15
# With fewer than this in the test split, training cross-validates and the gate judges out-of-fold predictions.
# It takes about this many to tell AUC 0.93 from 0.88. Large networks, whose folds are dear, make do with a third.
ample_roads_of_each_outcome: 150
