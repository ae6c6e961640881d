# Every table of one database. Their own declarations say what to compute.
tables:
  - /srv/lancedb
