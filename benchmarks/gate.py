"""How often the gate promotes a challenger, on simulated scores.

python benchmarks/gate.py [DRAWS]
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "gate"))

from test_checks import EQUAL, share_promoted

from roadrank.cli.output import print_table

draws = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
shares = (
    [f"{share_promoted(draws, auc, 0.88, **settings):.1%}" for auc in (0.88, 0.93)]
    for settings in EQUAL
)
print_table(
    ["settings", "equally good", "AUC 0.93 against 0.88"],
    ([str(s), *row] for s, row in zip(EQUAL, shares, strict=True)),
)
