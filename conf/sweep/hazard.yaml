# The ranges are set by judgement, around the defaults in trainer/default.yaml.
# The network's shape is not searched, so that every trial starts from the pre-trained weights.
space:
  trainer.learning_rate: {low: 1.5e-3, high: 1.2e-2, log: true}
  trainer.max_epochs: {low: 8, high: 24}
