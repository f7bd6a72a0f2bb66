"""What training logs to MLflow."""

from lightning.pytorch.loggers import MLFlowLogger
from mlflow import MlflowClient

from roadrank.config.composing import Values, flattened
from roadrank.registry.runs import Run
from roadrank.training.data import Dataset


class RunLogger(MLFlowLogger):
    """Logs to a run that outlives the fit, and leaves MLflow's global state alone."""

    def __init__(self, run: Run, prefix: str) -> None:
        super().__init__(tracking_uri=run.client.tracking_uri, run_id=run.id, prefix=prefix)
        self._client = run.client

    @property
    def experiment(self) -> MlflowClient:
        return self._client

    def finalize(self, status: str = "success") -> None:
        """Lightning would end the run here, but the export and the registration follow."""


def log_setup(run: Run, values: Values, dataset: Dataset) -> None:
    """Logs a run's inputs: the settings that training uses, the data set, and the whole config."""
    settings = {group: value for group, value in values.items() if group not in ("sweep", "gate")}
    run.log_params(flattened(settings))
    run.log_data(dataset.results, "training")
    run.log_yaml("config.yaml", without_secrets(values))


def without_secrets(values: Values) -> Values:
    """Without `sweep.storage`, whose URL may hold a password."""
    return values | {"sweep": values["sweep"] | {"storage": None}}
