# For our network where it starts from random weights, in place of the fine-tuning ranges of hazard.yaml.
space:
  trainer.learning_rate: {low: 1.5e-3, high: 1e-2, log: true}
  trainer.max_epochs: {low: 25, high: 80}
