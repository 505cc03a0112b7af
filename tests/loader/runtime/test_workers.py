from threading import Event

import pytest

from montok.runtime.workers import cgroup_limits, side_by_side


@pytest.mark.parametrize("queued", [0, 3])
def test_threads_keep_the_order_and_take_items_only_as_results_are_taken(queued):
    items = iter(range(100))
    results = side_by_side(str, items, 2, queued)
    assert next(results) == "0"
    assert next(items) == 3 + queued
    assert list(results) == [str(n) for n in range(1, 100) if n != 3 + queued]


def test_ctrl_c_does_not_wait_for_work_that_has_begun():
    begun, released, ended = Event(), Event(), Event()

    def work(_):
        begun.set()
        released.wait(30)
        ended.set()

    def items():
        yield 1
        begun.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(side_by_side(work, items(), 1))
    assert not ended.is_set()
    released.set()


@pytest.mark.parametrize(
    ("line", "folder", "file"),
    [("0::", "", "memory.max"), ("4:memory:", "memory", "memory.limit_in_bytes")],
)
def test_a_job_has_the_limits_of_its_own_cgroup_and_those_above(tmp_path, line, folder, file):
    limits = {"": "9000", "slurm/job_7": "4000", "slurm/job_7/task": "max", "slurm/job_8": "1"}
    for group, limit in limits.items():
        (tmp_path / "sys/fs/cgroup" / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys/fs/cgroup" / folder / group / file).write_text(f"{limit}\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/slurm/job_8\n{line}/slurm/job_7/task\n")
    assert list(cgroup_limits(tmp_path)) == [4000, 9000]
