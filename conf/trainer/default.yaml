# Any other argument of Lightning's Trainer can be added, as in +trainer.profiler=simple.

# These suit fine-tuning our pre-trained network. The epochs and the rate were chosen while that
# recipe was developed, and no benchmark records the alternatives: `roadrank sweep` searches them.
max_epochs: 12
learning_rate: 3e-3
weight_decay: 0.01  # the default of torch's AdamW
schedule: one_cycle  # or cosine, or constant
# By default 32, or 64 from 10,000 training results. On 32,580 results, 64 took a quarter less time
# at the same AUC.
batch_size: null

average_from_epoch: null  # stochastic weight averaging over this epoch and the later ones
# Early stopping: ends after this many epochs with no better validation loss, and keeps the best.
patience: null

# The weights of two further losses, beside 1 for the outcomes. 0 turns one off. Both were chosen
# with the shipped model's recipe, and no benchmark records the alternatives.
margin_weight: 0.7  # for how near each run came to failing
trajectory_weight: 5.0  # for the car's real offset and speed, relative to a stand-in driver's

# Distillation, for our network: after its fit, it learns a slower and better judge's risks on this
# many generated roads. That takes minutes. experiment/champion.yaml has the shipped model's number.
distillation_roads: 0

# Cross-validation. By default 5 folds for a refit or if the test split is too small, and else 0.
folds: null
refit: false  # trains the final model on every split, and reports the cross-validated figures

accelerator: auto  # a GPU where there is one; or cpu, or cuda
# auto is bf16-mixed for large networks on hardware that has it. Or 32-true, bf16-mixed, 16-mixed.
precision: auto
threads: null  # by default, one for a small network and one for each core otherwise
