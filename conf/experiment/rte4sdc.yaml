# @package _global_
# RTE4SDC's published network, loss, learning rate and schedule, with early stopping.
defaults:
  - override /features: rte4sdc
  - override /model: transformer
  - override /loss: pairwise
trainer:
  max_epochs: 100
  batch_size: 128
  learning_rate: 1e-3
  weight_decay: 1e-4
  schedule: cosine
  patience: 15
