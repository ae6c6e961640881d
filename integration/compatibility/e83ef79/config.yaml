workers: 1
memory: 64MiB
defaults:
  settle: 20ms
  commit_gap: 0
  catch_up: "@hourly"
tables:
  - path: ./db
    # Signatures hold the table's URL, so this keeps them valid in any folder.
    url: /srv/lancedb
    on_input_change: recompute
    on_error: skip
    zone_maps: [doubled]
    columns:
      loud:
        function:
          python: shout.py:shout
          interpreter: ${PYTHON}
          inputs: [text]
          type: string
          version: "3"
          batch_size: 2
          retries: 0
          publish_every: 1h
