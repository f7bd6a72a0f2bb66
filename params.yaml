# Each entry overrides the Hydra setting of that name; `roadrank sweep --cfg job` prints them all.
# A null leaves the setting to the experiment, or to the sweep if it is in the search space.
data:
  path: data  # a file or folder of results
  simulated_tests: 2000  # while that folder holds none
  split_by: geometry  # or campaign
experiment: null  # such as scratch or roadfury
seed: null
model_name: null
features: null
loss: null
model:
  name: null  # such as lstm or transformer
  width: null
trainer:
  max_epochs: null
  batch_size: null
  learning_rate: null
  weight_decay: null
  patience: null
  folds: null
  refit: null
  accelerator: null
sweep:
  trials: 6
  minutes: null
  workers: null
  ensemble: null
gate:
  significance: null
  min_apfd_gain: null
  max_campaign_apfd_loss: null
  max_seconds_per_100_tests: null
  min_roads_of_each_outcome: null
overrides: null  # any others, as on the command line: init=null +trainer.gradient_clip_val=0.5
