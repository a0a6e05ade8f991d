"""A ChordKV client in Python, from the generated gRPC code alone. docs/api.md says how to run it."""

import sys
import uuid
from collections.abc import Iterator

import grpc
from chord.v1 import kv_pb2 as kv
from chord.v1.kv_pb2_grpc import KeyValueStub


def take_lock(store: KeyValueStub, name: bytes, seconds: int) -> int | None:
    """Returns the fencing token, or None if another holds the lock."""
    put = store.Put(kv.PutRequest(key=name, value=uuid.uuid4().bytes, if_absent=True, ttl_ms=1000 * seconds))
    return put.revision if put.applied else None


def all_keys(store: KeyValueStub) -> Iterator[bytes]:
    request = kv.ScanRequest(keys_only=True)
    while True:
        page = store.Scan(request)
        yield from (entry.key for entry in page.entries)
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor


def main(address: str) -> None:
    options = [("grpc.max_receive_message_length", 64 << 20), ("grpc.enable_http_proxy", 0)]
    store = KeyValueStub(grpc.insecure_channel(address, options))

    store.Put(kv.PutRequest(key=b"greeting", value=b"hello"))
    print(store.Get(kv.GetRequest(key=b"greeting")).value.decode())
    print("visits:", store.Increment(kv.IncrementRequest(key=b"visits", ttl_ms=60_000)).value)

    token = take_lock(store, b"lock", seconds=30)
    if token is None:
        sys.exit("the lock is held; try again in 30 seconds")
    print("lock taken")
    if take_lock(store, b"lock", seconds=30) is None:
        print("lock is busy")

    # A waiter would watch the key, and try again once it is gone.
    watch = store.Watch(kv.WatchRequest(key=b"lock"))
    store.Delete(kv.DeleteRequest(key=b"lock", if_revision=token))
    next(state for response in watch for state in response.states if not state.exists)
    watch.cancel()
    print("lock released")

    print("keys:", *sorted(key.decode(errors="replace") for key in all_keys(store)))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7400")
