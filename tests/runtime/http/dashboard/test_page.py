"""The dashboard in headless Chromium. Any script error, breach of the page's policy or foreign request fails a test."""

import asyncio
import re
import shutil

import numpy as np
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

import peerd
from peerd.clustree import ClusTree
from tests.peers import FREE_PORTS, PATIENCE, until

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = '<img src=x onerror="document.title=1">'

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, as from `apt-get install chromium`"),
    pytest.mark.asyncio(loop_scope="module"),
]
fixture = pytest_asyncio.fixture(loop_scope="module")
expect.set_options(timeout=PATIENCE * 1000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@fixture
async def start():
    peers = []

    async def start(**settings):
        shape = {} if {"dim", "fields"} & set(settings) else {"fields": "x,y"}
        peers.append(peerd.Peer(peerd.Config(**{**FREE_PORTS, **shape, "k": 3, "tau": "50ms", **settings})))
        await peers[-1].start()
        return peers[-1]

    yield start
    for peer in peers:
        await peer.close()


@fixture
async def visit(browser, start):
    pages, faults = [], []

    async def visit(peer, login="", **options):
        page, address = await browser.new_page(**options), peer.addresses["http"]
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.text.startswith("Failed to load") or faults.append(line.text))
        page.on("request", lambda request: f"{address}/" in request.url or faults.append(request.url))
        await page.goto(f"http://{login}{address}/")
        await expect(page.locator("#tree .peer").first).to_be_visible()
        return page

    yield visit
    for page in pages:
        assert not re.search(r"NaN|undefined|Infinity|null|\[object", await page.inner_html("body"))
        await page.close()
    assert faults == []


async def fed(peer, dim=2, offset=0):
    centers = np.random.default_rng(0).uniform(-30, 30, (3, dim)) + offset
    peer.add(np.tile(centers, (700, 1)) + np.random.default_rng(1).normal(size=(2100, dim)))
    await peer.rebuild()
    return peer


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_it_follows_a_peer_from_warming_to_gone(start, visit):
    peer = await start(name="hub", scale=[2, 2], threshold=1000)
    page = await visit(peer)
    await expect(page.locator("#state")).to_have_text("warming")
    await expect(page.locator("#scatter-note")).to_contain_text(peer.addresses["ingest"])
    await expect(page.locator("#tiles")).to_contain_text("Unknown")

    await start(name="leaf", join=peer.addresses["listen"], normalize=True)  # It is refused.
    await start(name="leaf", join=peer.addresses["listen"], scale=[2, 2])
    await fed(peer)
    await expect(page.locator("#state")).to_have_text("fitting")
    await expect(page.locator("#scatter .points")).to_have_count(3)
    await expect(page.locator("#scatter .centroid")).to_have_count(3)
    await expect(page.locator("#tree li li bdi")).to_have_text("leaf")
    await expect(page.locator("#traffic")).to_contain_text("20.8 kB")  # One frame of 16.8 kB, and a handshake.
    for happening in ("child leaf joined", "no link with", "kmeans model"):
        await expect(page.locator("#events")).to_contain_text(happening)
    cell = page.locator("#centroids tbody tr").first.locator("td").nth(1)
    shown = float((await cell.inner_text()).replace("−", "-"))
    assert shown == pytest.approx(peer.status()["kmeans"]["centroids"][0]["center"][0], abs=0.05)

    await peer.close()
    await expect(page.locator("#state")).to_have_text("unreachable")
    await start(name="reborn", dim=1, http=page.url.split("/")[2])
    await expect(page.locator("#name")).to_have_text("reborn")
    await expect(page.locator("#offline")).to_be_hidden()


async def test_the_history_is_there_on_opening_behind_a_token(start, visit, browser, tmp_path):
    (tmp_path / "token").write_text("a-long-enough-token\n")
    peer = await fed(await fed(await start(token_file=tmp_path / "token")), offset=100)
    stranger = await browser.new_context()
    for path in ("", "dashboard/state", "dashboard/main.js"):
        assert (await stranger.request.get(f"http://{peer.addresses['http']}/{path}")).status == 401
    asked = await visit(peer, http_credentials={"username": "anyone", "password": "a-long-enough-token"})
    for page in (asked, await visit(peer, login="anyone:a-long-enough-token@")):
        await expect(page.locator("#misfit .rebuild")).to_have_count(peer.status()["kmeans"]["version"])
        await expect(page.locator("#misfit .line")).to_be_attached()
        await expect(page.locator("#reasons")).to_contain_text("request (someone asked)")
    refused = await stranger.request.get(asked.url, headers={"Accept": "text/html"})
    assert refused.status == 401 and "with the token as the password" in await refused.text()

    await peer.close()
    (tmp_path / "token").write_text("another-token\n")
    await start(token_file=tmp_path / "token", http=asked.url.split("/")[2])
    await expect(asked.locator("#offline")).to_contain_text("token as the password")


async def test_the_headline_follows_the_data_at_a_peer_that_has_none(start, visit):
    rng, sites = np.random.default_rng(0), [(18, 40), (24, 55), (30, 70)]
    hub = await start(name="hub", window=900, bounds="y=0:100", threshold=20, reference=[24, 55])
    page = await visit(await start(name="office", join=hub.addresses["listen"]))
    headline = page.locator("#headline")

    def send(warmer=0):
        points = np.tile(sites, (300, 1)) + rng.normal(0, 0.3, (900, 2))
        points[::3, 0] += warmer
        hub.add(points, [MARKUP, "b", "c"] * 300)

    send()
    await expect(headline).to_have_text("No baseline yet")
    await expect(page.locator("#scatter .centroid")).to_have_count(3)
    hub.add([[24, 140]] * 40, "b")
    await expect(headline).to_have_text("Site b at hub is sending bad records")
    send()
    await expect(headline).to_have_text("No baseline yet")
    await page.click("#baseline")
    await expect(headline).to_contain_text("Steady since")
    await expect(page.locator("#score .line")).to_be_attached()
    send(warmer=90)
    for words in ("Drifting since", "Threshold exceeded", f"Site {MARKUP} at hub is unusual"):
        await expect(headline).to_contain_text(words)
    await expect(page.locator("#findings")).to_contain_text("Changed most: x.")
    await page.click("#measure")
    await expect(page.locator("#sites tbody tr").first).to_contain_text(re.compile(r"x \+8[34]\."))
    await expect(page.locator("#sites")).to_contain_text("40 × y is out of bounds")
    await expect(page.locator("#shares .line")).to_have_count(3)
    await expect(page.locator("#score .line")).to_have_attribute("d", re.compile("L"))
    assert await page.locator("main img").count() == 0


async def test_the_plot_has_other_peers_centroids_and_leaves_out_wild_points(start, visit):
    rng, hub = np.random.default_rng(0), await start()
    others = [await start(join=hub.addresses["listen"]) for _ in range(2)]
    for peer, center in zip([hub, *others], [(18, 40), (24, 55), (30, 70)], strict=True):
        peer.add([*rng.normal(center, 0.3, (500, 2)), [1e9, 0]])
    await until(lambda: hub.status()["peers"] == 3)
    await hub.rebuild()
    page = await visit(hub)
    await expect(page.locator("#scatter .centroid")).to_have_count(3)
    await expect(page.locator("#scatter-note")).to_contain_text("Far outside the frame: 1.")
    others[0].add(rng.normal((24, 55), 0.3, (1499, 2)))
    hub.add(rng.normal((18, 40), 0.3, (1499, 2)))
    await expect(page.locator("#tree .muted", has_text="2,000 points")).to_have_count(2, timeout=20_000)


async def test_of_many_fields_the_table_opens_on_the_one_that_moved(start, visit):
    peer, points = await start(dim=384, k=0, window=300), np.random.default_rng(0).normal(size=(300, 384))
    for _ in range(2):
        peer.add(points)
        await peer.rebuild()
        points[:, 200] += 9
    await expect((await visit(peer)).locator("#centroids thead th").nth(2)).to_have_text("x200")


async def test_names_stay_text_on_a_dark_phone(start, visit):
    peer = await fed(await start(name=MARKUP + "w" * 200, cluster=MARKUP, fields=[MARKUP, "</svg><b>"]))
    await start(name=MARKUP, cluster=MARKUP, fields=[MARKUP, "</svg><b>"], join=peer.addresses["listen"])
    page = await visit(peer, viewport={"width": 360, "height": 700}, color_scheme="dark")
    for part in ("#name", "#place", "#x", "#scatter", "#centroids", "#tree li li", "#events"):
        await expect(page.locator(part)).to_contain_text(MARKUP)
    assert await page.locator("main img, main b, h1 *").count() == 0
    assert await fits(page)
    await expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 22)")
    await page.emulate_media(color_scheme="light")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")


async def test_one_field_no_centroids_and_no_neighbour(start, visit):
    stranger = await start(dim=1, cluster="another")
    peer = await start(dim=1, k=0, join=stranger.addresses["listen"])
    peer.add([[1.8e9]] * 10)
    await until(lambda: peer.status()["mean"]["version"])
    page = await visit(peer)
    await expect(page.locator("#state")).to_have_text("isolated")
    await expect(page.locator("#hints")).to_contain_text("reaches none")
    await expect(page.locator("#scatter .centroid")).to_have_text("μ")
    await expect(page.locator("#centroids tbody")).to_contain_text("1,800,000,000")
    for control in ("#x", "#y", "#monitor", "#layer", "#clusters-card"):
        await expect(page.locator(control)).to_be_hidden()


async def test_a_small_field_keeps_its_digits_beside_a_wide_one(start, visit):
    peer = await start(fields="pressure,rain", k=1)
    peer.add([[90_000, 0.2], [110_000, 0.4]])
    await peer.rebuild()
    page = await visit(peer)
    await expect(page.locator("#centroids tbody tr").first.locator("td").nth(2)).to_have_text("0.300")


async def test_embeddings_are_projected_or_shown_by_field(start, visit):
    page = await visit(await fed(await start(dim=1536, window=600), 1536))
    await expect(page.locator("#scatter")).to_contain_text("First principal component")
    await expect(page.locator("#centroids-note")).to_contain_text("16 of 1,536 fields")
    assert await fits(page)
    await page.select_option("#x", label="x1535")
    await page.select_option("#y", label="x7")
    await expect(page.locator("#scatter")).to_contain_text("x1535x7")
    await page.reload()
    await expect(page.locator("#scatter")).to_contain_text("x1535x7")


async def test_microclusters_and_clusters_of_the_network(start, visit):
    await asyncio.to_thread(ClusTree.compile)
    page = await visit(await fed(await start(microclusters=True)))
    await page.select_option("#layer", "microclusters")
    await expect(page.locator("#scatter .micro").first).to_be_visible()
    await page.fill("[name=k]", "2")
    await page.fill("[name=horizon]", "60 min")
    await page.click("#ask button")
    await expect(page.locator("#clusters-note")).to_contain_text(re.compile("1 of 1 peer took part .* 2,100 points"))
    await expect(page.locator("#clusters tbody tr")).to_have_count(2)
    await expect(page.locator("#scatter .group")).to_have_count(2)
    await page.click("#clear")
    await expect(page.locator("#scatter .group, #clusters tr")).to_have_count(0)
    await page.fill("[name=horizon]", "soon")
    await page.click("#ask button")
    await expect(page.locator("#clusters-note")).to_contain_text("not a duration")


ELSEWHERE = """async ([http, ingest]) => {
  const body = "\\n1,2\\n3,4\\n";
  const loads = (tag, src) => new Promise((done) => document.body.append(
    Object.assign(document.createElement(tag), { src, onload: () => done(true), onerror: () => done(false) })));
  for (const url of [`${http}/points`, `${http}/rebuild`, ingest])
    await fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {});
  const read = [];
  for (const path of ["/", "/status", "/dashboard/state"])
    read.push(await fetch(http + path, { credentials: "include" }).then(() => true, () => false));
  read.push(await loads("script", `${http}/dashboard/format.js`), await loads("img", `${http}/dashboard/icon.svg`));
  read.push(await new Promise((done) =>
    Object.assign(new EventSource(`${http}/events`), { onopen: () => done(true), onerror: () => done(false) })));
  await loads("iframe", http);
  document.body.insertAdjacentHTML("beforeend", `<form method="post" enctype="text/plain" action="${http}/points">
    <textarea name="a">${body}</textarea><button>Send</button></form>`);
  return read;
}"""


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_page_from_elsewhere_can_neither_feed_nor_read_a_peer(start, browser, host):
    async def blank(request):
        return web.Response(text="<body></body>", content_type="text/html")

    peer, app = await fed(await start()), web.Application()
    app.router.add_get("/", blank)
    before, doors = peer.status(), [f"http://{peer.addresses[door]}" for door in ("http", "ingest")]
    async with TestServer(app) as server:
        page = await browser.new_page()
        await page.goto(f"http://{host}:{server.port}/")
        assert await page.evaluate(ELSEWHERE, doors) == [False] * 6
        assert await page.frames[1].locator("#tiles").count() == 0
        async with page.expect_response(f"{doors[0]}/points") as posted:
            await page.click("button")
        assert (await posted.value).status == 403
        await page.close()
    after = peer.status()
    assert (after["ingest"]["accepted"], after["mean"]["version"]) == (2100, before["mean"]["version"])
