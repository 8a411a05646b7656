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


def resident_kib_of_openssl(folder, setup=""):
    folder.mkdir()
    command = sys.executable, "-c", f"{setup}\nfrom tfcoroner.cli import main; main()"
    with Daemon(folder, command=command) as daemon:
        smaps = Path(f"/proc/{daemon.process.pid}/smaps").read_text()
    return int(re.search(r"r-xp .*/libcrypto.*\n(?:.*\n)+?Rss: +(\d+)", smaps)[1])


def test_the_code_that_only_its_start_needed_is_given_back(tmp_path):
    """Most of OpenSSL's code runs once. How many pages one fault maps differs between machines."""
    keep_all = "from tfcoroner.daemon import supervision; supervision._unchanged_file_mappings = list"
    when_all_is_kept = resident_kib_of_openssl(tmp_path / "control", keep_all)
    assert resident_kib_of_openssl(tmp_path / "usual") < when_all_is_kept / 2
