# Before the real results, the hazard network can learn from generated roads, driven by the stand-in driver.
roads: 0
epochs: 0
learning_rate: 4e-3
fit_rounds: 0  # rounds of fitting that driver to the training results; with 0, drivers are random and no outcome is used
