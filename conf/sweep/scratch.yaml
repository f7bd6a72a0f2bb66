# Takes the place of hazard.yaml when our network starts from random weights.
# The ranges are set by judgement, around the values in experiment/scratch.yaml.
space:
  trainer.learning_rate: {low: 1.5e-3, high: 1e-2, log: true}
  trainer.max_epochs: {low: 25, high: 80}
