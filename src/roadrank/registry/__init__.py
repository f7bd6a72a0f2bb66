"""All use of MLflow: runs, model versions, aliases, references, the ledger and the pyfunc flavour.

`location` and `refs` do not import MLflow until they need it, so that a model file loads quickly.
"""
