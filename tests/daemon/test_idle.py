"""An idle daemon holds as little as it can."""

import re
import sys
from pathlib import Path

from tests.support.daemon import Daemon


def test_the_web_application_is_loaded_only_when_a_page_is_asked_for(tmp_path):
    with Daemon(tmp_path, command=(sys.executable, "-X", "importtime", "-m", "tfcoroner")) as daemon:
        daemon.get("/metrics")
        daemon.get("/healthz")
        assert re.findall(r"\| +(tornado\.web|jinja2|opentelemetry|obstore)$", daemon.log, re.M) == []
        daemon.incidents()
        assert "tornado.web" in daemon.log


def test_the_code_that_only_its_start_needed_is_given_back(tmp_path):
    with Daemon(tmp_path) as daemon:
        smaps = Path(f"/proc/{daemon.process.pid}/smaps").read_text()
    # Nearly all of OpenSSL's code runs once, to set its tables up.
    size, resident = re.search(r"r-xp .*/libcrypto.*\nSize: +(\d+)(?:.*\n)+?Rss: +(\d+)", smaps).groups()
    assert int(resident) < int(size) / 4
