# ruff: noqa
print("\x1b[31mFAIL\x1b[0m")
