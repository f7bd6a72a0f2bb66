# Any other argument of Lightning's Trainer can be added, as in +trainer.profiler=simple.
max_epochs: 12
batch_size: null  # by default 32, or from 10,000 training results 64, which is as accurate there and quicker
learning_rate: 3e-3
weight_decay: 0.01
schedule: one_cycle  # or cosine, or constant
average_from_epoch: null  # stochastic weight averaging over this epoch and the later ones
patience: null  # early stopping: ends after this many epochs with no better validation loss, and keeps the best
margin_weight: 0.7  # of the results' margins, beside their outcomes; 0 ignores them
trajectory_weight: 5.0  # of the car's real offset and speed, beside each stand-in's; 0 ignores them
folds: null  # cross-validation; by default 5 where the test split is too small to judge on, or for a refit; else 0
refit: false  # trains the final model on every split, with the cross-validated figures as its evidence
accelerator: auto  # a GPU where there is one; or cpu, or cuda
precision: auto  # bf16-mixed for large networks on hardware that has it; or 32-true, bf16-mixed or 16-mixed
threads: null  # by default, one for a small network and one for each core otherwise
