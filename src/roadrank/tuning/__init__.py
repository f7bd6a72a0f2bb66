"""Hyperparameter sweeps with Optuna, and the workers that train many models at once.

Start reading at sweep.py. It opens a study (study.py, identity.py), has scheduling.py run the
trials (space.py, scoring.py, trial.py), and chooses the winner (ranked_trials.py, summary.py).
fits.py trains the models that `compare` needs. Both hand their work to the loop in tasks.py, which
runs it on workers.py.
"""
