"""A registered model as an MLflow model, which `mlflow.pyfunc` loads and `mlflow models serve` serves."""
