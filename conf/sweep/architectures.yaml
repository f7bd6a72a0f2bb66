# Set by judgement. The LSTM is smaller than the published one, to keep its trials short.
space:
  architecture:
    overrides:
      - model=hazard
      - model=lstm model.cells=64
      - model=transformer
      - model=se_resnet features=itep4sdc
  loss: {choices: [bce, focal, pairwise]}
  trainer.max_epochs: {low: 10, high: 40}
