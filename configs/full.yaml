# Every key. Only a table's path is required.
# Values may use $NAME, ${NAME} or ${NAME:-default}; relative paths start at this file.

workers: 4      # batches computed at once; by default one a core
memory: 1GiB    # the budget that all workers share
listen: 9464    # the status page, /metrics and health checks; a port alone means loopback; off by default
watch: auto     # auto: file events where there are any; poll: never rely on them
poll: 5s        # how often to look at tables that send no events, as on S3

# Send large backlogs to a Ray cluster; see docs/scaling.md. Off by default.
ray:
  address: http://127.0.0.1:8265  # its dashboard
  min_rows: 1000000               # smaller backlogs stay here
  binary: /usr/bin/lancekeeper    # on the nodes; by default they get a copy of this one
  function_dir: /srv/functions    # where functions start on the nodes; by default this file's folder
  start_timeout: 10m              # for a job's first worker
  replan_every: 10m               # how long a job may keep newer rows waiting

# An entry of tables can override each of these, and a column the last two.
defaults:
  settle: 100ms             # wait for a burst of commits to pause...
  max_delay: 2s             # ...but no longer than this
  commit_gap: 250ms         # the least time between two fills of one table
  give_way: 10s             # the longest that commits wait for a compaction or an index build
  index_gap: 10s            # the least time between two updates of its zone maps
  zone_maps: on             # keep existing zone maps current; off leaves them to optimize
  upkeep:                   # on, off (the default), or a mapping, which turns it on; see docs/upkeep.md
    compact: on             # merge small fragments, and rewrite those that are mostly deleted
    indexes: on             # keep existing indexes current
    keep_versions: 7d       # remove versions that were replaced longer ago; by default all stay
    schedule: "0 1-4 * * *" # steps over 64 MiB start only in the hour after these times
    interpreter: .venv/bin/python  # it needs pylance; the default is that of functions
  catch_up: "*/15 * * * *"  # look even without an event: cron, @daily, "@every 10m" or off
  time_zone: UTC            # of catch_up and schedule; by default the machine's
  # When an input changes, recompute follows it and keep leaves the value.
  # auto does what the LanceDB that declared the column would.
  on_input_change: auto
  on_error: skip            # skip: leave a failing row null; stop: block the column

tables:
  # A database folder, with the tables that appear in it later.
  - path: ${LANCEDB_ROOT:-/srv/lancedb}
    exclude: ["tmp_*"]

  # Every entry that covers a table applies, the more specific over the less.
  - path: ${LANCEDB_ROOT:-/srv/lancedb}/docs.lance
    commit_gap: 30s
    external_blobs: [/srv/images]  # where blobs that are mere references may be read
    zone_maps: [created_at]  # also create these if they are absent
    indexes:                 # created if absent, and kept current
      id: btree
      text: fts
      vector: {kind: ivf_pq, metric: cosine}
    columns:
      digest:
        schedule: "0 2 * * *"  # the daemon fills it only then; once does not wait
      total:  # declared if it is absent; see docs/columns.md
        sql: price * quantity
        on_input_change: recompute
        on_error: stop
      vector:  # added if it is absent; see docs/functions.md
        function:
          python: embed.py:embed  # or module:name
          interpreter: .venv/bin/python  # it needs pyarrow; by default the Python of the binary's virtual environment, or python3
          args: {model: small}  # keyword arguments
          inputs: [text]
          type: fixed_size_list<float32, 384>
          version: "1"        # change it to compute every row again
          batch_size: 64      # the most rows in a call
          concurrency: 1      # worker processes
          timeout: 5m         # for a call...
          start_timeout: 10m  # ...and for loading the function
          retries: 3          # while every call fails, before the column is blocked
          publish_every: 30s  # commit what is done of a backlog
        ray:
          cpus: 2          # for each task; by default 1
          gpus: 0.5        # by default none
          min_rows: 50000  # in place of the one above
      summary:
        function:
          command: [./summarise, --short]  # any program that speaks the protocol
          inputs: [title, text]
          type: string
          rate_limit: 500/m      # calls
          where: "lang = 'en'"   # leave other rows as they are
          adopt: trust           # the column exists: keep its values, or recompute them
          rollout: atomic        # build a new version aside, and switch to it in one commit

  # A table whose rows we make from another's; see docs/derived-tables.md.
  - path: ${LANCEDB_ROOT:-/srv/lancedb}/chunks.lance
    derive:
      from: ${LANCEDB_ROOT:-/srv/lancedb}/docs.lance
      key: id                # or a list of columns
      carry: [title]         # copied to each row
      where: "lang = 'en'"   # other rows of the source give none
      function:              # without one, the table is a filtered copy
        python: rag.py:split
        inputs: [text]
        type: "list<struct<chunk: string>>"

  # A glob, with a * for each level.
  - /srv/tenants/*/events.lance

  # A database on S3; the AWS_ variables give the keys. See docs/s3.md.
  - s3://my-bucket/lancedb

  # Writers open this database by another path, and LanceDB's signatures depend on it.
  - path: /mnt/volumes/shop
    url: /data/shop
