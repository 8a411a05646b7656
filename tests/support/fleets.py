"""Seeded fleets that upgrade their AWS provider, and buckets and state folders that hold them."""

import hashlib
import random
import time
from itertools import groupby

import msgspec

from tests.support.incidents import incident
from tests.support.past_runs import DAY, leave, past_run
from tests.support.stores import fill
from tfcoroner.model.incident import incident_id, rfc3339
from tfcoroner.outlets.delivery.bucket import index_key
from tfcoroner.outlets.delivery.run_bucket import RunBucket
from tfcoroner.settings import Settings
from tfcoroner.summary.counting import summarize
from tfcoroner.summary.ledger import Ledger

NOW = time.time() // 1
OLD, NEW = "6.9.0", "6.10.0"
"""As text, these sort the wrong way round."""
HARMLESS = ("steady", "deadly module goes first", "outage", "limit is cut", "one module breaks", "retries")
_TEMPLATE = past_run(0)


class Fleet:
    """Runs and their incidents. An `age` is in days before the tests began."""

    def __init__(self):
        self.records, self.incidents = [], []

    def run(self, age, cause=None, *, aws=OLD, module=0, host="runner-0", victim="aws", seconds=60, **fields):
        """Returns the run's record. It died if it has a cause."""
        at, number = NOW - age * DAY, len(self.records)
        key = hashlib.sha256(f"{number} {age}".encode()).hexdigest()[:16]
        own = {"id": key, "time": rfc3339(at), "host": host, "seconds": seconds, "command": "apply"}
        own |= {"directory": f"envs/{module}", "provider_versions": {"aws": aws, "random": "3.9.0"}}
        if cause:
            own |= {"outcome": "crashed", "cause": cause, "incident": incident_id(at, key)}
        self.records.append(record := msgspec.structs.replace(_TEMPLATE, **own | fields))
        if cause:
            made = incident(
                at=at, cause=cause, provider=victim, version=aws, project=record.project, host=host
            )
            made.id, made.run.started, made.run.command = (
                record.incident,
                rfc3339(at - seconds),
                record.command,
            )
            made.run.directory, made.run.workspace, made.run.version = (
                record.directory,
                "default",
                record.version,
            )
            self.incidents.append(made)
        return record

    def summary(self, days=7):
        ledger = Ledger()
        ledger.add_records(self.records)
        for made in self.incidents:
            ledger.add_incident(made)
        return summarize(ledger.runs(), NOW - days * DAY, NOW)

    def keep_in(self, state):
        fill(state, self.incidents)
        leave(state, self.records)

    def send_to(self, folder):
        """Returns the settings that read it. The bundles are left out."""
        folder.mkdir(exist_ok=True)
        settings = Settings(upload_url=folder.as_uri())
        for _, day in groupby(sorted(self.records, key=lambda run: run.time), key=lambda run: run.day):
            RunBucket(settings).send(list(day))
        for key, content in self.incident_objects():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(content)
        return settings

    def incident_objects(self):
        for made in self.incidents:
            yield f"v1/incidents/{made.id}.json", msgspec.json.encode(made)
            yield index_key(made), b""


def upgrading_fleet(seed, kind, *, bad_rate=0.1, modules=12, runs=1200):
    """Two weeks, in the second of which the root modules go from OLD to NEW, together or one by one.

    Some root modules are far busier than others, and some die far more, with any version. `kind` is "bad
    release", or one of HARMLESS, in which deaths of the same signature rise for another reason.
    """
    chance, fleet = random.Random(f"{seed} {kind}"), Fleet()
    together = chance.uniform(2, 6) if chance.random() < 0.5 else None
    upgrades = [together or chance.uniform(1, 6.5) for _ in range(modules)]
    weights = [chance.lognormvariate(0, 0.7) for _ in range(modules)]
    usual = [0.004 * chance.lognormvariate(0, 1) for _ in range(modules)]
    event = chance.uniform(0.2, 7)
    if kind == "deadly module goes first":
        upgrades[0], usual[0], weights[0] = chance.uniform(6, 15), 0.3, 3
    for module in chance.choices(range(modules), weights, k=runs):
        age = chance.uniform(0, 14)
        aws = NEW if age < upgrades[module] else OLD
        extra = {
            "bad release": bad_rate * (aws == NEW),
            "outage": 0.5 * (event - 0.2 < age < event),
            "limit is cut": 0.2 * (age < event),
            "one module breaks": 0.6 * (module == 0 and age < event),
        }
        died = chance.random() < usual[module] + extra.get(kind, 0)
        for retry in range(chance.randint(2, 8) if died and kind == "retries" else 1):
            cause = "panic" if died else None
            fleet.run(
                age - retry / 1000, cause, aws=aws, module=module, host=f"runner-{chance.randrange(20)}"
            )
    return fleet


def blamed(fleet):
    return [(one.upgrade.version, one.upgrade.pin) for one in fleet.summary().groups if one.upgrade]
