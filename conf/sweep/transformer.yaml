# The ranges are set by judgement, and include the published size in model/transformer.yaml.
space:
  trainer.learning_rate: {low: 1e-4, high: 3e-3, log: true}
  model.width: {choices: [32, 64, 128]}
  model.layers: {low: 1, high: 4}
  model.dropout: {low: 0.0, high: 0.3}
