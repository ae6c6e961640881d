"""Everything at once, for a long time: an application beside two daemons, with mishaps.

make long-run LONG_RUN_ARGS='--operations 2000 --seed 3'
"""
