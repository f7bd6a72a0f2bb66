# Pre-training: before the real results, the hazard network can learn from generated roads under stand-in drivers.
roads: 0
epochs: 0
learning_rate: 4e-3
