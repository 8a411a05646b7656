from tfcoroner.model.need import CORE, Fullness, Need, PartNeed
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.tracking.memory import nearest_limit, raise_need


def process(provider, unreclaimable, file_pages):
    return ProcessRecord(
        pid=1,
        start_ticks=1,
        role="provider" if provider else "core",
        comm="",
        name=provider or "terraform",
        provider=ProviderId(provider),
        started=0,
        last_alive=0,
        unreclaimable=unreclaimable,
        shared=file_pages,
        peak_rss=unreclaimable + file_pages,
    )


def test_aliases_add_their_own_memory_and_share_their_program():
    need = raise_need(Need(), [process(None, 200, 60), *(process("aws", 160, 300) for _ in range(3))], 40)
    parts = {CORE: PartNeed(200, 60), "aws": PartNeed(480, 300)}
    assert need == Need(unreclaimable=680, file_pages=360, with_others=720, parts=parts)


def test_parts_that_peak_at_different_times_are_not_added():
    core, aws = process(None, 500, 60), process("aws", 10, 300)
    need = raise_need(Need(), [core, aws], 0)
    core.unreclaimable, aws.unreclaimable = 100, 300
    need = raise_need(need, [core, aws], 0)
    assert (need.unreclaimable, *(part.unreclaimable for part in need.parts.values())) == (510, 500, 300)


def test_a_spike_between_two_readings_counts_once():
    core, aws = process(None, 100, 60), process("aws", 100, 300)
    need = raise_need(Need(), [core, aws], 0)
    core.peak_rss = 960
    need = raise_need(need, [core, aws], 0)
    aws.unreclaimable = 400
    assert raise_need(need, [core, aws], 0).unreclaimable == 1000


def test_the_nearest_limit_is_the_fuller_of_the_cgroup_and_the_machine():
    assert nearest_limit((500, 1000), 90, 100) == Fullness(90, 100, "cgroup")
    assert nearest_limit((950, 1000), 90, 100) == Fullness(950, 1000, "global")
    assert nearest_limit((500, 1000), 0, None) == Fullness(500, 1000, "global")
