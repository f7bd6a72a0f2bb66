"""What the workers' fork server imports, once for all of them."""

import gc

gc.disable()  # the libraries make millions of objects as they load, and none is garbage
import roadrank.tuning.trial  # noqa: E402, F401

gc.freeze()
gc.enable()
