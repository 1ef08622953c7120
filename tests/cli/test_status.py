import asyncio
import json
import socket

from aiohttp import web
from aiohttp.test_utils import TestServer

from peerd.cli import group
from tests.cli.runner import invoke
from tests.peers import until


async def status(*arguments):
    return await asyncio.to_thread(invoke, group, ["status", *map(str, arguments)])


async def test_status_shows_centroids_and_the_tree(embed, tmp_path):
    (tmp_path / "token").write_text("s3cret")
    root = await embed(fields="heat,rain", name="root", token_file=tmp_path / "token")
    target = (f"http://{root.addresses['http']}/", "--token-file", tmp_path / "token")
    assert "kmeans: warming, no model yet" in (await status(*target)).stdout
    child = await embed(fields="heat,rain", name="red\x1b[31m", join=root.addresses["listen"])
    child.add([[1e9 + 0.25, 5], [1e9 + 0.75, 5], [1e9 + 100, 7]])
    await until(lambda: root.status()["peers"] == 2)
    await root.rebuild()

    rows = [line.split()[1:] for line in (await status(*target)).stdout.splitlines()]
    assert ["share", "radius", "heat", "rain"] in rows
    assert ["66.7%", "0.25", "1000000000.5", "5"] in rows
    tree = (await status(*target, "--tree")).stdout.splitlines()
    assert [line.split("127.0.0.1")[0].strip() for line in tree[1:]] == ["root", "└─ red\\x1b[31m"]
    assert json.loads((await status(*target, "--json")).stdout)["kmeans"]["points"] == 3
    assert "token" in (await status(target[0])).stderr


async def test_a_peer_that_is_not_there_is_one_line_and_exit_1():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = await status(f"127.0.0.1:{closed.getsockname()[1]}")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


async def test_another_service_that_answers_in_json_is_one_line_and_exit_1():
    async def answer(request):
        return web.json_response({"ok": True})

    app = web.Application()
    app.router.add_get("/{route}", answer)
    async with TestServer(app) as server:
        for flags in ((), ("--tree",)):
            result = await status(f"127.0.0.1:{server.port}", *flags)
            assert (result.exit_code, result.stdout, "not as a peer does" in result.stderr) == (1, "", True)
