"""`export` itself checks that ONNX computes what torch does, on batches of other shapes."""

import pytest
import torch
from torch import nn

from roadrank.errors import UserError
from roadrank.features.base import feature_set
from roadrank.networks.base import Network, padded
from roadrank.ranking.card import Card
from roadrank.training.export import export
from roadrank.training.weights import read_weights

pytestmark = pytest.mark.slow

FEATURES = {"_target_": "roadrank.features.curvature.Curvature"}
CARD = Card(FEATURES, {}, gap_steps=1)


class Recurrent(Network):
    """A plug-in as a user would write it, which uses both the outputs and the last states."""

    def __init__(self, kind, **settings):
        super().__init__()
        torch.manual_seed(0)
        self.layer = kind(feature_set(FEATURES).channels - 1, 4, **settings)

    def forward(self, steps, places):
        values, _ = padded(steps, places)
        outputs, states = self.layer(values if self.layer.batch_first else values.transpose(0, 1))
        logit = outputs.mean(1 if self.layer.batch_first else 0).cumsum(1).sum(1)
        for state in states if isinstance(states, tuple) else [states]:
            logit = logit + state.cumsum(0).sum((0, 2))
        return {"logit": logit}


@pytest.mark.parametrize(
    "kind, first, second",
    [
        (nn.GRU, {"batch_first": True}, {"num_layers": 2, "bidirectional": True}),
        (nn.LSTM, {"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.RNN, {"bidirectional": True}, {"nonlinearity": "relu"}),
    ],
)
def test_a_recurrent_network_exports_again_and_again_with_its_weights(kind, first, second):
    for settings in (first, second):
        network = Recurrent(kind, **settings)
        assert read_weights(export(network, CARD)).keys() >= network.state_dict().keys()


class Packed(Recurrent):
    def forward(self, steps, places):
        values, on_road = padded(steps, places)
        packed = nn.utils.rnn.pack_padded_sequence(values, on_road.sum(1), True, False)
        return {"logit": self.layer(packed)[1].sum((0, 2))}


class Unexportable(Network):
    def forward(self, steps, places):
        if torch.compiler.is_compiling():
            raise RuntimeError("These are the reasons:\n  - the first\n\n  - the second")
        return {"logit": steps[1][places].sum(1)}


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: Packed(nn.GRU), "Packed cannot be exported to ONNX: packed sequences"),
        (lambda: Recurrent(nn.LSTM, proj_size=2), "in place of proj_size"),
        (Unexportable, "These are the reasons: - the first - the second$"),
    ],
)
def test_a_failed_export_gives_its_whole_reason(build, message):
    with pytest.raises(UserError, match=message):
        export(build(), CARD)
