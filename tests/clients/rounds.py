"""Usage: rounds.py HOST PORT plain|cluster. Does with redis-py what node/rounds.mjs does."""

import logging
import sys

import redis

logging.disable()  # Release 4.3 logs each MOVED with a traceback.
host, port, mode = sys.argv[1:]
client = (redis.RedisCluster if mode == "cluster" else redis.Redis)(host=host, port=int(port))
prefix = f"redis-py {redis.__version__}"
keys = [f"{prefix}:{i}" for i in range(300)]
for line in sys.stdin:
    for key in keys:
        assert client.set(key, line, ex=1000)
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.get(key)
    assert pipeline.execute() == [line.encode()] * len(keys)
    assert len(list(client.scan_iter(f"{prefix}:*"))) == len(keys)
    print(client.incr(f"rounds:{prefix}"), flush=True)
