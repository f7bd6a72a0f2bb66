# The ranges are set by judgement, and include the published size in model/lstm.yaml.
space:
  model.cells: {low: 32, high: 256, log: true}
  model.bidirectional: {choices: [true, false]}
