import dataclasses

import membudget
import pytest
from common import MIB, RELEASE_1, differing_fields


def test_the_answer_has_the_headers_fields():
    assert differing_fields(membudget.HostInfo, "mb_host_info") == set()


def test_the_host_is_read_live_and_from_a_capture():
    assert membudget.host_headroom().headroom_bytes > 0
    host = membudget.host_headroom(root=RELEASE_1 / "capture", ranks=2)
    assert (host.limited_by, host.cgroup_limit_bytes, host.warnings) == ("cgroup", 256 * MIB, ())
    assert host.share_bytes == host.headroom_bytes // 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        host.share_bytes = 0
