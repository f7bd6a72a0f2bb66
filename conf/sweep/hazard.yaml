# The network's shape stays, so that every trial starts from the pre-trained weights.
space:
  trainer.learning_rate: {low: 1.5e-3, high: 5e-3, log: true}
  trainer.max_epochs: {low: 8, high: 20}
