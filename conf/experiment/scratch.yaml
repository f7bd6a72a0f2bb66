# @package _global_
# Our network without pre-training.
init: null
trainer: {max_epochs: 40, learning_rate: 5e-3, weight_decay: 0.1}
