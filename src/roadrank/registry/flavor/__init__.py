"""A registered model as an MLflow model, for `mlflow.pyfunc` and `mlflow models serve`."""
