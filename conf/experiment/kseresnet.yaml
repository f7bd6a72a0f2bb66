# @package _global_
# KSERESNET's published network, learning rate and epochs.
defaults:
  - override /features: kseresnet
  - override /model: se_resnet
model: {standardise: false}
trainer: {max_epochs: 40, batch_size: 32, learning_rate: 5e-4, weight_decay: 0, schedule: constant}
