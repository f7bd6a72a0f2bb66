"""Running a suite: choosing the next test, running it, and each test's status."""
