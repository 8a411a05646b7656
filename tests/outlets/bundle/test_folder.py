import resource

import pytest

from tfcoroner.errors import UserError
from tfcoroner.outlets.bundle.folder import save_bundle


def test_a_write_that_fails_leaves_no_part_of_a_bundle(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    path = save_bundle(tmp_path / "new", "id", b"whole")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(UserError, match="too large"):
            save_bundle(tmp_path / "new", "id", bytes(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"whole")
