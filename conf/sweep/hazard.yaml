# The network's shape stays, so that every trial starts from the pre-trained weights.
space:
  trainer.learning_rate: {low: 3e-4, high: 3e-3, log: true}
  trainer.max_epochs: {low: 6, high: 24}
