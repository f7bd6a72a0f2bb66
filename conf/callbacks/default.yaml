# An entry can be any Lightning callback. It is left out while it is null, or its `only_if` is.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  only_if: ${.patience}
  monitor: validation_loss
  mode: min
  patience: ${trainer.patience}
  min_delta: 0.0
# The model gets the weights of a checkpoint that monitors a metric.
best_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  only_if: ${oc.select:callbacks.early_stopping.patience,null}
  monitor: ${oc.select:callbacks.early_stopping.monitor,null}
  mode: ${oc.select:callbacks.early_stopping.mode,min}
  filename: best
  enable_version_counter: false
# The same command resumes from this one.
checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  filename: last
  every_n_epochs: 1
  enable_version_counter: false
weight_averaging:
  _target_: roadrank.training.callbacks.AverageFromEpoch
  only_if: ${.epoch}
  epoch: ${trainer.average_from_epoch}
