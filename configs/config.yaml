# lancekeeper's config. Every key: share/doc/lancekeeper/examples/full.yaml,
# under /usr or /usr/local. The daemon notices a change by itself.

# Tables, database folders or globs, local or s3://. Locally, the service can write
# only to those that service.conf, beside this file, lists in ReadWritePaths.
tables:
#  - /srv/lancedb

# Compact the tables, keep their indexes current, and remove versions after a week.
# It needs a Python with pylance: see LANCEKEEPER_PYTHON in service.conf.
#defaults:
#  upkeep: {keep_versions: 7d}

# Serve a status page, /status, /metrics, /healthz and /readyz on loopback.
#listen: 9464
