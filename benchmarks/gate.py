"""How often the gate promotes a challenger, on simulated scores.

python benchmarks/gate.py [DRAWS]
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "gate"))

from test_checks import EQUAL, share_promoted

from roadrank.cli.output import print_table

draws = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
rows = []
for settings in EQUAL:
    if_equal = share_promoted(draws, 0.88, 0.88, **settings)
    if_better = share_promoted(draws, 0.93, 0.88, **settings)
    rows.append([str(settings), f"{if_equal:.1%}", f"{if_better:.1%}"])
print_table(["settings", "equally good", "AUC 0.93 against 0.88"], rows)
