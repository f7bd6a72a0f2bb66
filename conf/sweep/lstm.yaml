space:
  model.cells: {low: 32, high: 256, log: true}
  model.bidirectional: {choices: [true, false]}
