import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.runtime.http.web import call


async def scrape(peer):
    families = text_string_to_metric_families((await call(peer, "/metrics"))[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


async def test_metrics_follow_the_status_and_what_is_unknown_has_no_sample(embed):
    odd = 'a"}\\\n'
    peer = await embed(fields=[odd, "y"], name=odd, threshold=1, expect_peers=2)
    peer.add([[1, 2], [3, 4], [float("nan"), 0]])
    status = await peer.rebuild()
    samples = await scrape(peer)
    assert samples["peerd_info", "peerd", odd, odd] == samples["peerd_field_rejections_total", odd] == 1
    assert samples["peerd_points_accepted_total",] == samples["peerd_model_points", "kmeans"] == 2
    assert samples["peerd_model_version", "mean"] == status["mean"]["version"]
    assert (samples["peerd_state", "mean", "partial"], samples["peerd_state", "mean", "fitting"]) == (1, 0)
    assert samples["peerd_threshold_known",] == 0
    assert ("peerd_threshold_exceeded",) not in samples


async def test_the_manual_lists_exactly_the_metrics(embed):
    peer = await embed(threshold=1)
    peer.add([[x, x % 7] for x in range(300)])
    await peer.set_baseline()
    served = re.findall(r"# TYPE (peerd_\w+)", (await call(peer, "/metrics"))[1])
    manual = (Path(__file__).parents[3] / "docs/operating.md").read_text()
    assert set(re.findall(r"^\| `(peerd_\w+)", manual, re.MULTILINE)) == set(served)
