"""One name stands for one idea."""

import re
from collections import Counter
from pathlib import Path

import tfcoroner


def test_no_two_classes_share_a_name():
    sources = (path.read_text() for path in Path(tfcoroner.__file__).parent.rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"(?m)^class (\w+)", source))
    assert "Account" in names
    assert [name for name, count in names.items() if count > 1] == []
