tables:
  - path: db/notes.lance
    columns:
      vector:
        function:
          python: embed.py:embed
          interpreter: .venv/bin/python
          inputs: [text]
          type: fixed_size_list<float32, 384>
          version: "1"  # change it with the model
