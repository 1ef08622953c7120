import asyncio
import re
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from tests.peers import until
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
    assert set(re.findall(r"`(peerd_\w+)", manual)) == set(served)


async def test_the_series_are_few_and_have_the_field_and_the_site_that_moved(embed):
    rng, peer = np.random.default_rng(0), await embed(dim=100, k=40, window=1500, refine=0)
    labels = [f"room {at % 50}" for at in range(1500)]
    points = rng.normal(size=(1500, 100))
    peer.add(points, labels)
    await peer.rebuild()
    points[::50, 77] += 50
    peer.add(points, labels)
    await peer.rebuild()
    samples = await scrape(peer)
    assert samples["peerd_mean", "x77"] == pytest.approx(1, abs=0.1) and len(samples) < 700
    assert ("peerd_outlier_share",) in samples
    await peer.set_baseline()
    points[1::50, 88] -= 70
    peer.add(points, labels)
    await until(lambda: [site["label"] for site in peer.own_sites(1)["sites"]] == ["room 1"])
    assert (await scrape(peer))["peerd_site_offset", "x88", "room 1"] == pytest.approx(-70, abs=2)


async def test_the_answer_is_gzipped_on_request(embed):
    url = f"http://{(await embed()).addresses['http']}/metrics"
    async with aiohttp.ClientSession() as session:
        for asked, given in (("deflate, gzip", "gzip"), ("identity", None)):
            async with session.get(url, headers={"Accept-Encoding": asked}) as response:
                assert response.headers.get("Content-Encoding") == given and "peerd_info" in await response.text()


async def test_a_services_own_registry_can_be_scraped_from_any_thread(embed):
    peer, registry = await embed(), CollectorRegistry()
    registry.register(peer.collector())
    peer.add([[1, 2]])
    name = "peerd_window_points"
    assert registry.get_sample_value(name) == await asyncio.to_thread(registry.get_sample_value, name) == 1
    await peer.close()
    assert list(registry.collect()) == []
