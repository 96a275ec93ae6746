"""/uplift against FastAPI and MLServer: the server on one core, the load and Redis on another."""

import gc
import http.client
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from urllib.parse import urlencode, urlsplit

import msgspec
import numpy as np
import polars as pl

from benchmarks.load import CORES, JSON, LOAD_CORE, Load, load, pinned
from benchmarks.speed import servers
from benchmarks.speed.bench import PEERS, Bench, median
from idum_service.api.media_types import ARROW
from idum_service.users import load_features
from tests.support.logs import as_requested
from tests.support.servers import Redis

KEYED = {"Authorization": f"Bearer {servers.KEY}"}
AS_JSON, AS_ARROW = KEYED | JSON, KEYED | {"Content-Type": ARROW}
RULE = {"offers": {"coupon": {"cost": 5}}, "budget": 50_000}
BULK_CONNECTIONS = 4
PROBE_SECONDS = 0.005
encode = msgspec.json.encode


def records(users: pl.DataFrame, **more: object) -> bytes:
    return encode({"users": as_requested(users), **more})


def arrow(users: pl.DataFrame) -> bytes:
    return users.rename({"user_id": "id"}).write_ipc_stream(None).getvalue()


def by_id(users: pl.DataFrame) -> bytes:
    return encode({"users": [{"id": id} for id in users["user_id"]]})


def _rows(users: pl.DataFrame) -> bytes:
    return encode({"rows": users.drop("user_id").rows()})


def _v2_tensor(users: pl.DataFrame) -> bytes:
    x = users.drop("user_id").to_numpy()
    given = {"name": "features", "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
    return encode({"inputs": [given]})


def _v2_records(users: pl.DataFrame) -> bytes:
    given = {"name": "users", "datatype": "BYTES", "shape": [len(users)]}
    return encode({"inputs": [given | {"data": as_requested(users)}]})


def serving(bench: Bench) -> Iterator[Sequence[str]]:
    """Medians over the rounds. The ratio is to the best peer in each round, with its range."""
    users, database = bench.users(10_000), f"sqlite:///{bench.folder / 'idum.db'}"
    with ExitStack() as stack:
        stack.callback((redis := Redis(bench.folder)).stop)
        os.sched_setaffinity(redis.process.pid, [LOAD_CORE])
        load_features(bench.file(10_000, "csv", draw=1), id="user_id", database_url=database)
        ours = stack.enter_context(servers.ours(bench, IDUM_REDIS_URL=redis.url)).url + "/uplift"
        fast, ml = (stack.enter_context(s(bench)) for s in (servers.fastapi, servers.mlserver))
        plain, batched = (f"{ml.url}/v2/models/{name}/infer" for name in ("plain", "batched"))

        def measured(
            size: int, connections: int, sides: dict[str, tuple[str, Callable[..., bytes]]]
        ) -> dict[str, list[Load]]:
            parts, loads = list(users[: 1_000 if size == 1 else None].iter_slices(size)), {}
            for name, (url, body) in sides.items():
                headers = AS_ARROW if body is arrow else AS_JSON
                loads[name] = partial(load, url, list(map(body, parts)), headers=headers)
                loads[name](1, connections)  # To warm up.
            timed = {
                name: partial(each, bench.seconds, connections) for name, each in loads.items()
            }
            return bench.in_turn(timed, 2 * bench.rounds + 1)

        def row(path: str, side: str, peers: list[str], found: dict[str, list[Load]], size=1):
            def cell(name: str) -> str:
                rate, p99 = (median(found[name], field) for field in ("rate", "p99"))
                return f"{rate * size:,.0f} (p99 {p99:.0f} ms)"

            best = max(peers, key=lambda peer: median(found[peer], "rate"))
            ratios = [a.rate / b.rate for a, b in zip(found[side], found[best], strict=True)]
            against = "; ".join(f"{peer} {cell(peer)}" for peer in peers)
            return [path, cell(side), against, _with_range(ratios)]

        yield ["Path", "idum, users a second", "Peers", "Ratio"]
        single = {"FastAPI": (fast.url + "/uplift", records), "MLServer": (plain, _v2_tensor)}
        peers = single | {"MLServer, batching": (batched, _v2_tensor)}
        found = measured(1, 64, {"sent": (ours, records), "by id": (ours, by_id), **peers})
        yield row("One user, 64 connections", "sent", list(peers), found)
        yield row("The same by id, through Redis", "by id", list(peers), found)

        found = measured(1, 1, {"sent": (ours, records), **single})
        p50 = {name: median(each, "p50") for name, each in found.items()}
        against = "; ".join(f"{peer} {p50[peer]:.2f} ms" for peer in single)
        best = found[min(single, key=p50.get)]
        ratios = [b.p50 / a.p50 for a, b in zip(found["sent"], best, strict=True)]
        yield ["One connection: p50", f"{p50['sent']:.2f} ms", against, _with_range(ratios)]

        as_records = {"FastAPI": single["FastAPI"], "MLServer": (plain, _v2_records)}
        tensors = {
            "FastAPI, tensor": (fast.url + "/tensor", _rows),
            "MLServer, tensor": (plain, _v2_tensor),
        }
        sides = {"JSON": (ours, records), "Arrow": (ours, arrow), "by id": (ours, by_id)}
        found = measured(1_000, BULK_CONNECTIONS, sides | as_records | tensors)
        yield row("1,000 users, JSON records", "JSON", list(as_records), found, 1_000)
        yield row("1,000 users, by id", "by id", list(as_records), found, 1_000)
        yield row("1,000 users, Arrow", "Arrow", list(tensors), found, 1_000)
        rate, ours_rate = _grpc_rate(bench, ml.grpc, users[:1_000]), median(found["Arrow"], "rate")
        against = f"MLServer, raw tensor over gRPC {1_000 * rate:,.0f}"
        yield [
            "The same, against gRPC",
            f"{1_000 * ours_rate:,.0f}",
            against,
            f"{ours_rate / rate:.2f}",
        ]


def _with_range(ratios: list[float]) -> str:
    return f"{np.median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"


def _grpc_rate(bench: Bench, address: str, users: pl.DataFrame) -> float:
    np.save(path := bench.folder / "rows.npy", users.drop("user_id").to_numpy(order="c"))
    client = [bench.mlserver / "bin/python", PEERS / "mlserver_model.py", address, path]
    command = [*pinned(LOAD_CORE), *client, str(bench.seconds), str(BULK_CONNECTIONS)]
    said = (subprocess.check_output(command, env=servers.environment(bench)) for _ in range(3))
    return float(np.median(list(map(float, said))))


def beside_a_mailing(bench: Bench) -> Iterator[Sequence[str]]:
    """One-user calls fall due every 5 ms during a 100,000-user /assign, and are timed from then."""
    users = bench.users(100_000)
    bodies = {
        "JSON": ("/assign", records(users, **RULE), AS_JSON),
        "Arrow": ("/assign?" + urlencode({"rule": encode(RULE)}), arrow(users), AS_ARROW),
    }
    yield ["The large request", "Its time", "Small calls", "p50", "p99", "Slowest"]
    os.sched_setaffinity(0, [LOAD_CORE])
    gc.freeze()  # Else this process's own collections would count as the server's delay.
    with servers.ours(bench) as server, ThreadPoolExecutor(1) as pool:
        host, one = urlsplit(server.url).netloc, records(users[:1])
        for name, request in bodies.items():
            waits, times = [], []
            for _ in range(1 + bench.rounds):
                with closing(http.client.HTTPConnection(host)) as small:
                    large, due = pool.submit(_post_once, host, *request), time.perf_counter()
                    waits.append([])
                    while not large.done():
                        time.sleep(max(0, (due := due + PROBE_SECONDS) - time.perf_counter()))
                        post(small, "/uplift", one, AS_JSON)
                        waits[-1].append(1_000 * (time.perf_counter() - due))
                times.append(large.result())
            every = np.concatenate(waits[1:])  # The first round warms up.
            figures = [f"{ms:.1f} ms" for ms in np.quantile(every, [0.5, 0.99, 1])]
            size = f"{name}, {len(request[1]) / 1e6:,.0f} MB"
            yield [size, f"{np.median(times[1:]):.2f} s", f"{len(every):,}", *figures]
    os.sched_setaffinity(0, CORES)


def post(connection: http.client.HTTPConnection, path: str, body: bytes, headers: dict) -> None:
    connection.request("POST", path, body, headers)
    answer = connection.getresponse()
    if (content := answer.read()) and answer.status != 200:
        raise RuntimeError(content)


def _post_once(host: str, *request) -> float:
    started = time.perf_counter()
    with closing(http.client.HTTPConnection(host)) as connection:
        post(connection, *request)
    return time.perf_counter() - started
