"""Residual blocks with squeeze-and-excitation, as in KSERESNET."""

from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded


class SeResNet(Network):
    def __init__(
        self,
        features: FeatureSet,
        width: int = 32,
        blocks: int = 3,
        kernel: int = 5,
        reduction: int = 8,
        dropout: float = 0.3,
        standardise: bool = True,
    ) -> None:
        super().__init__()
        if features.fixed_steps is None:
            raise ValueError(
                "it flattens its steps, so every road needs as many: use features=kseresnet, for one"
            )
        self.standardise = Standardise(features.channels - 1) if standardise else nn.Identity()
        layers: list[nn.Module] = [
            nn.Conv1d(features.channels - 1, width, kernel, padding=kernel // 2),
            nn.ReLU(),
        ]
        for number in range(blocks):
            layers += [nn.MaxPool1d(2)] * (number > 0) + [_Block(width, kernel, reduction)]
        flat = width * (features.fixed_steps // 2 ** (blocks - 1))
        head = [nn.Flatten(), nn.Linear(flat, 64), nn.ReLU(), nn.Dropout(dropout), nn.Linear(64, 1)]
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        values = self.standardise(padded(steps, places)[0])  # [roads, steps, channels]
        return {"logit": self.layers(values.transpose(1, 2))[:, 0]}


class _Block(nn.Module):
    def __init__(self, width: int, kernel: int, reduction: int) -> None:
        super().__init__()

        def convolution() -> list[nn.Module]:
            return [nn.Conv1d(width, width, kernel, padding=kernel // 2), nn.BatchNorm1d(width)]

        narrow = max(width // reduction, 1)
        self.residual = nn.Sequential(*convolution(), nn.ReLU(), *convolution())
        self.excite = nn.Sequential(
            nn.Linear(width, narrow, bias=False),
            nn.ReLU(),
            nn.Linear(narrow, width, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, hidden: Tensor) -> Tensor:  # [roads, width, steps]
        residual = self.residual(hidden)
        output: Tensor = hidden + residual * self.excite(residual.mean(2))[:, :, None]
        return output.relu()
