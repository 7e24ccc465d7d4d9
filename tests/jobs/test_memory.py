import pytest

from specsym.jobs import memory

GIB = 1 << 30


@pytest.mark.parametrize(
    ("workers", "total", "limit"), [(2, 8 * GIB, 3 * GIB), (1024, 8 * GIB, GIB), (4, GIB, GIB * 3 // 4)]
)
def test_the_default_limit_is_a_share_of_the_machine(workers, total, limit):
    assert memory.default_limit(workers, total) == limit


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/ci/job\n", {"ci/job/memory.max": "max\n", "ci/memory.max": "4096\n"}),
        ("5:cpu:/other\n4:memory:/docker/1\n", {"memory/memory.limit_in_bytes": "4096\n"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, groups, files):
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.machine_memory(tmp_path) == 4096
