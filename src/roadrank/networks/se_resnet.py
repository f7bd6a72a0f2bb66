"""Residual blocks with squeeze-and-excitation, as in KSERESNET, whose sizes are the defaults."""

from torch import Tensor, nn

from roadrank.features.base import FeatureSet
from roadrank.networks.base import Network, Outputs, Standardise, padded

_DENSE_WIDTH = 64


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
                "it flattens its steps, so every road needs as many: "
                "use features=kseresnet, for one"
            )
        inputs = features.channels - 1
        self.standardise = Standardise(inputs) if standardise else nn.Identity()
        self.layers = nn.Sequential(_convolution(inputs, width, kernel), nn.ReLU())
        for number in range(blocks):
            if number > 0:
                self.layers.append(nn.MaxPool1d(2))
            self.layers.append(_ResidualBlock(width, kernel, reduction))
        pooled_steps = features.fixed_steps // 2 ** (blocks - 1)
        self.layers.append(nn.Flatten())
        self.layers.append(nn.Linear(width * pooled_steps, _DENSE_WIDTH))
        self.layers.append(nn.ReLU())
        self.layers.append(nn.Dropout(dropout))
        self.layers.append(nn.Linear(_DENSE_WIDTH, 1))

    def forward(self, steps: Tensor, places: Tensor) -> Outputs:
        values, _ = padded(steps, places)
        by_channel = self.standardise(values).transpose(1, 2)  # [roads, channels, steps]
        return {"logit": self.layers(by_channel)[:, 0]}


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, kernel: int, reduction: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _convolution(width, width, kernel),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            _convolution(width, width, kernel),
            nn.BatchNorm1d(width),
        )
        squeezed_width = max(width // reduction, 1)
        self.excite = nn.Sequential(
            nn.Linear(width, squeezed_width, bias=False),
            nn.ReLU(),
            nn.Linear(squeezed_width, width, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, hidden: Tensor) -> Tensor:  # [roads, width, steps]
        residual = self.residual(hidden)
        channel_weights = self.excite(residual.mean(2))
        output: Tensor = hidden + residual * channel_weights[:, :, None]
        return output.relu()


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2)
