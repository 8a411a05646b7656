"""`summary --remote` on a large fleet's bucket. Run it alone with `python -m bench.summary`."""

import asyncio
import json
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from tests.support.fleets import NEW, NOW, OLD, Fleet
from tests.support.live import SimulatedRunner, live_records
from tests.support.past_runs import DAY
from tfcoroner.model.incident import rfc3339
from tfcoroner.outlets.delivery.keys import countdown

RUNNERS, ROOT_MODULES, RUNS_A_WEEK = 1000, 500, 100_000
FULL_DAYS = 23
"""To spare memory, the large bucket's older days have a hundredth of the runs. No request reaches them."""
SMALL_RUNS_A_WEEK = 700
BUCKET = "bench"
_PAGE = 1000


def live_record():
    with tempfile.TemporaryDirectory() as folder:
        runner = SimulatedRunner(upload_url=Path(folder).as_uri())
        runner.start()
        runner.pass_time(2)
        return live_records(folder)[0]


def objects_of(runs_a_week, days, full_days):
    """Each run has an object of its own and live records, which is the most that a fleet can write.

    One run in 200 is killed for memory, one in 1,000 is lost, and NEW kills one in 50 of its own.
    """
    chance, fleet, objects, begun, age = random.Random(1), Fleet(), {}, live_record(), 0.01
    while (age := age + 7 / runs_a_week * (1 if age < full_days else 100)) < days:
        module, luck = chance.randrange(ROOT_MODULES), chance.random()
        aws = NEW if age < 2 + module % 4 else OLD
        cause = "oom_kill" if luck < 0.005 else "panic" if luck < 0.025 and aws == NEW else None
        run = fleet.run(age, cause, aws=aws, module=module, host=f"runner-{chance.randrange(RUNNERS)}")
        fleet.records.clear()
        started = NOW - age * DAY - 60
        series = f"{countdown(int(started * 1000))}_{run.id}_{'0' * 12}_0000"
        index = f"v1/live/index/{series[:5]}/{series}"
        if luck > 0.999:
            about = begun["run"] | {"started": rfc3339(started)}
            objects[f"{index}_begun.json"] = json.dumps(begun | {"time": run.time, "run": about}).encode()
        else:
            objects[f"{index}_begun.json"] = objects[f"{index}_ended.json"] = b"{}"
            objects[f"v1/runs/day={run.day}/{run.id}-{run.id}.jsonl"] = msgspec.json.encode(run) + b"\n"
    return objects | dict(fleet.incident_objects())


class StandIn(asyncio.Protocol):
    """Answers S3's GET and LIST from memory, and counts each."""

    def __init__(self, objects, keys, counts):
        self.objects, self.keys, self.counts, self.received = objects, keys, counts, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *requests, self.received = (self.received + data).split(b"\r\n\r\n")
        for request in requests:
            url = urlsplit(request.split(b" ", 2)[1].decode())
            is_listing = "list-type" in url.query
            self.counts[is_listing] += 1
            key = unquote(url.path).removeprefix(f"/{BUCKET}/")
            body = self.listing(dict(parse_qsl(url.query))) if is_listing else self.objects.get(key)
            head = (
                f"HTTP/1.1 {'404 Not Found' if body is None else '200 OK'}\r\nETag: e\r\n"
                f"Date: {formatdate(usegmt=True)}\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n"
                f"Content-Length: {len(body or b'')}\r\n\r\n"
            )
            self.transport.write(head.encode() + (body or b""))

    def listing(self, query):
        prefix, keys, parts = query["prefix"], self.keys, []
        after = query.get("continuation-token") or query.get("start-after", "")
        at = bisect_left(keys, max(prefix, after + "\0"))
        while at < len(keys) and keys[at].startswith(prefix):
            if len(parts) == _PAGE:
                parts.append(f"<NextContinuationToken>{after}</NextContinuationToken>")
                break
            if "delimiter" in query:
                folder = keys[at][: keys[at].index("/", len(prefix)) + 1]
                parts.append(f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>")
                after = folder + "~"
            else:
                dated = "<LastModified>2026-01-01T00:00:00Z</LastModified>"
                parts.append(f"<Contents><Key>{(after := keys[at])}</Key><Size>1</Size>{dated}</Contents>")
            at = bisect_left(keys, after + "\0", at) if "delimiter" in query else at + 1
        return f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode()


def serve(listener, size, counts, ready):
    objects = objects_of(*size)
    keys, loop = sorted(objects), asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(lambda: StandIn(objects, keys, counts), sock=listener))
    ready.set()
    loop.run_forever()


def measure(*size):
    counts, ready = multiprocessing.RawArray("q", 2), multiprocessing.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, size, counts, ready), daemon=True)
        server.start()
        try:
            assert ready.wait(1200)
            endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
            summary, figures = timed(endpoint, counts, "summary", "--since", rfc3339(NOW - 7 * DAY))
            figures |= {name: summary[name] for name in ("runs", "deaths")}
            figures["upgrades"] = [group["upgrade"] for group in summary["groups"] if group["upgrade"]]
            return {
                "summary": figures,
                "show": timed(endpoint, counts, "show", summary["groups"][0]["incident"])[1],
            }
        finally:
            server.kill()


def timed(endpoint, counts, *arguments):
    environment = {
        "TFCORONER_CONFIG": os.devnull,
        "TFCORONER_UPLOAD_URL": f"s3://{BUCKET}",
        "TFCORONER_UPLOAD_ENDPOINT": endpoint,
        "TFCORONER_UPLOAD_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
    }
    counts[:], start = (0, 0), time.monotonic()
    command = [sys.executable, "-m", "tfcoroner", *arguments, "--remote", "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return json.loads(output), {
        "wall_s": round(time.monotonic() - start, 1),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mib": usage.ru_maxrss // 1024,
        "gets": counts[0],
        "lists": counts[1],
    }


if __name__ == "__main__":
    sizes = {
        "small_month": (SMALL_RUNS_A_WEEK, 30, 30),
        "small_year": (SMALL_RUNS_A_WEEK, 365, 365),
        "large_year": (RUNS_A_WEEK, 365, FULL_DAYS),
    }
    for name in sys.argv[1:] or sizes:
        print(name, json.dumps(measure(*sizes[name])), flush=True)
