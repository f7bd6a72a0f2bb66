data: data  # a file or folder of results
simulated_tests: 4000  # while that folder holds none
overrides: sweep.trials=6  # Hydra overrides, for the sweep and for training
