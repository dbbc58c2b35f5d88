import pytest

from jumar.config.project import Project
from jumar.errors import JumarError


def hosts_of(workspace, **settings):
    workspace.site("cluster", **{"kind": "ssh"} | settings)
    return Project(workspace.root).site("cluster").value.hosts


def test_ranges_keep_their_width_and_order(workspace):
    hosts = hosts_of(workspace, hosts=["npu[09-10,07]", "r[1-2]n[1-2]", "me@10.0.0.1"])
    assert hosts == ["npu09", "npu10", "npu07", "r1n1", "r1n2", "r2n1", "r2n2", "me@10.0.0.1"]


def test_a_hostfile_reads_as_people_save_it(workspace):
    text = "\ufeff# rack 1\r\nnpu1 slots=8 max_slots=8\r\n\r\n  npu2:8  # new\r\nnpu2\r\n10.0.0.3\tslots=8"
    (workspace.root / "hostfile").write_bytes(text.encode())
    assert hosts_of(workspace, hostfile="hostfile") == ["npu1", "npu2", "10.0.0.3"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hosts": ["npu[3-1]"]}, "must count upwards"),
        ({"hosts": ["npu[1-2]", "npu2"]}, "`npu2` is listed twice"),
        ({"hosts": ["a[1-999999999]b[1-999999999]"]}, "at most 10,000 hosts"),
        ({"hosts": ["-oProxyCommand=x"]}, "is not a host name"),
        ({"hosts": ["npu1"], "kind": "local"}, "`hosts` needs `kind: ssh`"),
        ({"hostfile": "hostfiel"}, "Did you mean `hostfile`"),
        ({"hostfile": "hostfile"}, "hostfile:2\n  `npu3` is not an option"),
    ],
)
def test_a_wrong_list_is_refused(workspace, settings, message):
    workspace.write("hostfile", "npu1\nnpu2 npu3\n")
    with pytest.raises(JumarError, match=message):
        hosts_of(workspace, **settings)
