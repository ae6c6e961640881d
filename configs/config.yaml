# lancekeeper's config. Every key: share/doc/lancekeeper/examples/full.yaml,
# under /usr or /usr/local. After a change: systemctl reload lancekeeper

# Tables, database folders or globs, local or s3://. Locally, the service can write
# only to those that service.conf, beside this file, lists in ReadWritePaths.
tables:
#  - /srv/lancedb

# Serve /metrics, /healthz and /readyz on loopback.
#listen: 9464
