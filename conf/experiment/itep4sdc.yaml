# @package _global_
# ITEP4SDC's published network. Its optimiser is not published, so the trainer's settings are ours:
# Adam's default rate, with early stopping.
defaults:
  - override /features: itep4sdc
  - override /model: lstm
trainer:
  max_epochs: 60
  batch_size: 32
  learning_rate: 1e-3
  weight_decay: 0
  schedule: constant
  patience: 10
