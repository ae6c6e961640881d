defaults:
  upkeep: {keep_versions: 7d, interpreter: .venv/bin/python}
tables:
  - db/docs.lance
  - path: db/chunks.lance
    derive:
      from: db/docs.lance
      key: name
      function:
        python: split.py:split
        interpreter: .venv/bin/python
        inputs: [text]
        type: "list<struct<chunk: string>>"
    columns:
      vector:
        function:
          python: embed.py:embed
          interpreter: .venv/bin/python
          inputs: [chunk]
          type: vector(384)
          version: "1"  # change it with the model
          rollout: atomic
    indexes: {chunk: fts, vector: ivf_pq}
