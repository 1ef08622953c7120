"""What one would write instead of peerd's ingest: a uvloop server around scikit-learn or River, on one thread.

It prints its two ports. A connection opens with a JSON line that picks the reader, and gets the count of points back.
"""

import asyncio
import json
import socket
import struct

import msgpack
import numpy as np
import uvloop
from aiohttp import web
from sklearn.cluster import KMeans, MiniBatchKMeans

READ_BYTES = 1 << 20


async def binary(reader, dim):
    while not reader.at_eof():
        try:
            _, size, _ = struct.unpack(">BIb", await reader.readexactly(6))
        except asyncio.IncompleteReadError:
            return
        yield np.frombuffer(await reader.readexactly(size), "<f4").reshape(-1, dim)


async def lines(reader):
    while chunk := await reader.read(READ_BYTES):
        yield (chunk if chunk.endswith(b"\n") else chunk + await reader.readline()).decode().splitlines()


async def csv(reader, dim):
    async for chunk in lines(reader):
        yield np.loadtxt(chunk, delimiter=",", ndmin=2)


async def json_arrays(reader, dim):
    async for chunk in lines(reader):
        yield np.array([json.loads(line) for line in chunk])


async def json_objects(reader, dim):
    fields = [f"x{index}" for index in range(dim)]
    async for chunk in lines(reader):
        yield np.array([[record[name] for name in fields] for record in map(json.loads, chunk)])


async def mini_batches(chunks, k, batch):
    model = MiniBatchKMeans(k, n_init=1, compute_labels=False, random_state=0)
    count, held, waiting = 0, [], 0
    async for rows in chunks:
        held.append(rows)
        count, waiting = count + len(rows), waiting + len(rows)
        if waiting >= batch:
            model.partial_fit(held[0] if len(held) == 1 else np.concatenate(held))
            held, waiting = [], 0
    if waiting >= k:
        model.partial_fit(np.concatenate(held))
    return count


async def one_by_one(reader, k):
    from river.cluster import KMeans

    model, unpacker, count = KMeans(n_clusters=k, seed=0), msgpack.Unpacker(), 0
    while data := await reader.read(READ_BYTES):
        unpacker.feed(data)
        for point in unpacker:
            model.learn_one(dict(enumerate(point)))
            count += 1
    return count


async def ingest(reader, writer):
    job = json.loads(await reader.readline())
    if job["form"] == "msgpack":
        count = await one_by_one(reader, job["k"])
    else:
        read = {"binary": binary, "csv": csv, "arrays": json_arrays, "objects": json_objects}[job["form"]]
        count = await mini_batches(read(reader, job["dim"]), job["k"], job["batch"])
    writer.write(json.dumps({"accepted": count}).encode())
    writer.close()


MODELS = {}


async def predict(request):
    dim, k = int(request.query["dim"]), int(request.query["k"])
    rows = np.frombuffer(await request.read(), "<f4", offset=6).reshape(-1, dim)
    if (dim, k) not in MODELS:
        MODELS[dim, k] = KMeans(k, n_init=1, max_iter=5, random_state=0).fit(rows)
    model = MODELS[dim, k]
    ids = model.predict(rows)
    answer = {"ids": ids.tolist()}
    if "distances" in request.query:
        answer["distances"] = np.linalg.norm(rows - model.cluster_centers_[ids], axis=1).tolist()
    return web.json_response(answer)


async def main():
    server = await asyncio.start_server(ingest, "127.0.0.1", 0, limit=4 * READ_BYTES)
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/predict", predict)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    print(server.sockets[0].getsockname()[1], listener.getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
