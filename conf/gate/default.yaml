# The chance of promoting a challenger that is only as good as the incumbent, with and without
# history together. It is the customary level, and benchmarks/gate.py measures the actual rate.
significance: 0.05
# The gain in APFD must be significantly above this. At 0, any real gain is enough.
min_apfd_gain: 0.0
# A campaign is clearly worse if its loss of APFD is significant and larger than this.
# Set by judgement: it delays the average failure by 2 places in a suite of 100.
max_campaign_apfd_loss: 0.02
# For one Prioritize call over gRPC. Set by judgement, loose enough for every recipe on a busy
# machine.
max_seconds_per_100_tests: 5.0
# With fewer failing or passing roads than this, the gate refuses. Set by judgement. At this size
# benchmarks/gate.py shows that false promotions stay rare, but that most real gains are missed.
min_roads_of_each_outcome: 15
# With fewer than this in the test split, training cross-validates, and the gate compares
# out-of-fold predictions. In benchmarks/gate.py it takes about this many to tell AUC 0.93 from
# 0.88. Large networks, whose folds take long to train, need only a third of it.
ample_roads_of_each_outcome: 150
