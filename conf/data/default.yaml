path: null  # a file, folder or glob, or a list of them; null simulates results
simulated_tests: 2000  # by judgement: enough for the gate to decide, in a demo of under a minute
split_by: geometry  # or campaign, where a campaign's roads resemble each other
where: {}  # keeps the tests whose columns have these values, as in +data.where.campaign=frenetic
