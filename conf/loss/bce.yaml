_target_: roadrank.training.losses.CrossEntropy
# The share of outcomes taken to be failures of the simulator, which no road explains.
odd_failures: 0.0
