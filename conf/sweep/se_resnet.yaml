# The ranges are set by judgement, and include the published size in model/se_resnet.yaml.
space:
  model.width: {choices: [16, 32, 64]}
  model.blocks: {low: 2, high: 4}
  model.kernel: {choices: [3, 5, 9]}
  model.dropout: {low: 0.0, high: 0.5}
