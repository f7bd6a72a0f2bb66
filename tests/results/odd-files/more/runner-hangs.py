# ruff: noqa
import json, sys, time

test = json.load(open(sys.argv[1]))
with open(sys.argv[1], "w") as file:
    json.dump(test | {"test_outcome": "FAIL", "test_duration": 9.5}, file)
time.sleep(30)  # the simulator does not shut down
