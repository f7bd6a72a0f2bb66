defaults:
  - roadrank_schema
  - _self_
  - data: default
  - features: curvature
  - model: hazard
  - loss: bce
  - trainer: default
  - callbacks: default
  - tutor: none
  - gate: default
  - optional sweep: ${model}
  - experiment: null

seed: 0
# The weights to start from: a model reference, null for random weights, or auto, which takes the
# model `pretrained` if it has the same features and network.
init: auto
# The registered model that gets the new version. If all results are simulated, "-simulated" is
# added to this name.
model_name: roadrank

sweep:
  # By default it is made from the data, the config and the code, so the same command resumes it.
  name: null
  trials: 20  # the study's total; a budget, and not a tuned value
  minutes: null  # also a total; no trial starts after it
  untuned_first: true  # the first trial changes no setting, and wins unless another beats it
  # Cross-validates each trial over the train and validation splits. With 0 it is scored on the
  # validation split. By default 3, or 0 where that split has gate.ample_roads_of_each_outcome.
  folds: null
  prune: true
  # Speed as a second objective. The fastest trial within auc_tolerance of the best AUC then wins.
  inference_time: false
  # Set by judgement, to be well within the noise: on 1,000 results, AUC is known to about 0.02.
  auc_tolerance: 0.005
  ensemble: 1  # how many of the best trials make up the registered model
  workers: null  # by default, workers_per_gpu for each GPU, or else one for each core
  workers_per_gpu: 1
  storage: null  # an Optuna storage URL; by default, SQLite in ROADRANK_HOME
  scheduler: null  # a Dask scheduler's address
  # Set by judgement, to cover the published recipes' rates (5e-4 to 1e-3) and ours (3e-3).
  # The model's file in sweep/ adds to these entries, or replaces them.
  space:
    trainer.learning_rate: {low: 1e-4, high: 5e-3, log: true}
    trainer.weight_decay: {low: 1e-4, high: 0.3, log: true}
