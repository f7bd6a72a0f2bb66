# @package _global_
# Our network without pre-training. It gets more epochs, a higher rate and more decay than in
# fine-tuning. No benchmark records the alternatives; models/README.md has what this recipe reaches.
init: null
trainer: {max_epochs: 40, learning_rate: 5e-3, weight_decay: 0.1}
