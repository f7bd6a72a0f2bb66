# @package _global_
# The optimiser and its settings are not published; these are ours.
defaults:
  - override /features: itep4sdc
  - override /model: lstm
trainer: {max_epochs: 60, batch_size: 32, learning_rate: 1e-3, weight_decay: 0, schedule: constant, patience: 10}
