"""Measures the built binary beside LanceDB 0.40's own refresh. Run it with `make bench`."""

import os

# LanceDB warns at every refresh, and reads this setting when it is imported.
os.environ.setdefault("LANCEDB_LOG", "error")
