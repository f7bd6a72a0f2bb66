# Around the defaults in trainer/default.yaml. In single fits on five public sets, from the weights
# of release 0.2.0, lower rates and fewer epochs hardly ever helped. A rate of 8e-3, or 24 epochs,
# gained 0.02 AUC on scissor-towns.
# The network's shape is not searched, so that every trial starts from the pre-trained weights.
space:
  trainer.learning_rate: {low: 1.5e-3, high: 1.2e-2, log: true}
  trainer.max_epochs: {low: 8, high: 24}
