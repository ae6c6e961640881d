"""Random histories of real writers beside the daemon, checked against a model."""

import os

# LanceDB warns at every refresh, and reads this setting when it is imported.
os.environ.setdefault("LANCEDB_LOG", "error")
os.environ.setdefault("LANCE_LOG", "error")
