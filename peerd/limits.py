"""Every bound on sizes, counts and waits, each with its reason."""

MIB = 1 << 20

# Points and models
MAX_VALUE = 1e30  # Squares of such values, summed over any window, stay far from overflow.
MIN_SCALE = 1e-30  # The same must hold after dividing by the scale.
MAX_LENGTH = 1e64  # Of a scaled centre or distance from another peer. The two bounds above keep true ones under it.
MAX_SUM = 1e80  # Of such lengths over all windows.
MAX_COUNT = 1 << 53  # Counts, versions and ids on the wire. Up to here a float64 holds them exactly.
MAX_DIM = 8192  # Twice the widest common embedding.
MAX_K = 1024  # The root compares all pairs of centroids.
MAX_OUTLIERS = 0.25  # Of the points. Twice as many may be outliers between rebuilds, and the rest must be the most.
MAX_MODEL_VALUES = 1 << 19  # k × dimensions. A model, and a sample of four points a centroid, must fit a frame.
MAX_WINDOW_VALUES = 1 << 29  # window × dimensions: 4 GiB of float64.
MAX_FLOAT32_VALUES = 1 << 26  # Of a window that starts in float32. Widening it can hold the loop for half a second.
MAX_SAMPLE_VALUES = 1 << 21  # sample × dimensions: 16 MiB, half a frame.
MAX_NAME_CHARS = 256  # Names of peers, clusters and fields, and addresses, all travel in frames.
MAX_ARRIVALS = 1024  # Arrival times kept for `max_age`, so a point leaves at most 0.1% of that age late.
MAX_SECONDS = 1e9  # Of a setting: thirty years, and still within what a timer can count.

# Ingest and HTTP
MAX_LINE_BYTES = MIB  # A JSON object with MAX_DIM named fields fits.
MAX_VALUE_BYTES = 16 * MIB  # One msgpack value, such as a batch. Larger batches are no faster.
MAX_NESTING = 32  # Devices nest their fields a few levels deep.
MAX_BATCH_RECORDS = 4096  # Of those that are read or judged one by one, in one step of some milliseconds.
MAX_BATCH_VALUES = 1 << 17  # The same for wide points.
LATE_SECONDS = 300.0  # Devices' clocks and delays differ by less, so a record further behind is from another time.
MAX_LABEL_CHARS = 256
MAX_LABELS = 1 << 15  # That a peer keeps facts about, besides those of the points in its window.
MAX_REASONS = 8  # For rejections, that are counted for each label. A sensor fails in few ways at once.
MAX_HELD_VALUES = 1 << 19  # labels × fields that `hold` keeps, at some 200 bytes each.
MAX_UNCHECKED_BYTES = 16 * MIB  # Of a zipped body, that wait for its checksum before any is read.
MAX_MQTT_WAITING = 256  # Messages that have arrived and are not yet taken. The broker keeps the rest.
MAX_MQTT_TOPICS = 1 << 16  # Whose last message is remembered, so that it does not count again if it was retained.
MAX_FEED_BUFFER_BYTES = 32 * MIB  # Of a pipe's rows, while the peer is away.
MAX_BODY_BYTES = 64 * MIB  # Of the points to predict, and of a .npy file, which is held whole.
MAX_PREDICTIONS = 1 << 22  # The answer is held whole, at over 20 bytes a record, and a record can take only 2.
MAX_RECEIPT_ERRORS = 10  # Enough to see a pattern; the rest are counted.
MAX_INGEST_CONNECTIONS = 2048  # Each may hold one unfinished line or value.
MAX_UNFINISHED_BYTES = 32 * MIB  # Of lines, values and bodies over all connections, besides one that may have any size.
MAX_UNREAD_BYTES = 16 * MIB  # Of answers that their clients have not taken, again besides one.
ROOM_SECONDS = 10.0  # That a request waits for its share of those. Others take less time to make or read theirs.
STALL_SECONDS = 1.0  # A client that holds memory and does nothing for so long loses it, if another is waiting.
UNREAD_SECONDS = 60.0  # A client that takes nothing of its answer for so long is cut off in any case.
MAX_HTTP_CONNECTIONS = 512  # Dashboards, scrapers and senders together.
MAX_HEAD_BYTES = 1 << 16  # Of a request's line and headers. Browsers and proxies send far fewer.
MAX_EVENT_STREAMS = 64  # Each has a queue of its own.
MAX_QUEUED_EVENTS = 256  # A reader this far behind is cut off, and can reconnect.
MAX_TOKEN_CHARS = 4096  # It must fit an HTTP header.
TURN_SECONDS = 0.0005  # One sender keeps the event loop for this long, and one batch more.
TOKEN_SECONDS = 10.0  # A connection that has shown no token by then gives up its place.

# Metrics and the history
MAX_METRIC_FIELDS = 16  # With the next, a peer has at most 512 series for its centroids.
MAX_METRIC_CLUSTERS = 32
MAX_METRIC_SITES = 10
MAX_HISTORY_BYTES = 32 * MIB  # Of records in `state_dir`. An answer of /history may hold them all.
MAX_HISTORY_BYTES_IN_MEMORY = 2 * MIB  # With no `state_dir`.
MAX_UNSAVED_RECORDS = 4096  # While the disk is slow. Older ones are lost.

# The dashboard
MAX_HISTORY = 3600  # Misfits, and rebuilds, kept for each monitor: an hour at one a second.
MAX_PLOTTED_POINTS = 2000  # More would only cover each other.
MAX_PLOTTED_VALUES = 1 << 19  # points × dimensions. They are copied on the event loop, in about a millisecond.

# Links between peers
MAX_FRAME_BYTES = 32 * MIB  # The largest sample or model, with room to spare.
MAX_SEND_QUEUE_BYTES = 64 * MIB  # Two full frames. A neighbour further behind is not reading.
MAX_LINKS = 4096  # A whole large network may dial one address in the same second.
RESOLVE_SECONDS = 30.0  # Each dead nameserver costs the resolver 5 s, and it may try three of them twice.
CONNECT_SECONDS = 6.0  # One round trip. A search that was sent to an address out of reach loses this long.
GREETING_SECONDS = 10.0  # For the preamble, and again for the greeting and the search: up to 1.5 round trips each.
TLS_SECONDS = 20.0  # Two round trips and a few kilobytes.
CLOSE_SECONDS = 5.0  # For the other end to take what is still queued.
SHORTEST_HEARTBEAT = 2  # Seconds, under `auto`. A new link starts here.
LONGEST_HEARTBEAT = 240  # Seconds. Address translators may forget a connection that is idle for five minutes.
ANSWER_SECONDS = 4.0  # For a probe. With the next wait and a rebuild, a frozen root is replaced within 10 s.
SUSPECT_SECONDS = 1.5  # For a probe to a peer that another has already given up.
MISSED_HEARTBEATS = 3  # One late heartbeat is a busy machine; three are a dead one.
MAX_KEYS = 8  # In one key file. A rotation needs two, and every link opens with all their fingerprints.
REFUSALS_IN_MIND = 256  # More distinct ones than this are a scan or a flood, and are only counted.

# The tree
MAX_FANOUT = 1024  # A parent keeps a ledger and a socket for each child.
MAX_DEPTH = 4096  # Only a pinned chain gets deep. Its path must fit a frame.
MAX_REDIRECTS = 16  # Twice the depth of a tree of 3,000 peers.
MAX_JOIN = 256  # Addresses that travel to the root, which dials them all.
MEMBERS_IN_MIND = 16  # Were half the network to die, all of these would be among them once in 65,000 times.
CHILDREN_IN_MIND = 64  # Of a neighbour. They are warned if it dies, and any others wait for a heartbeat.
LONGEST_REDIAL = 60.0  # Seconds between tries, so that a peer is back within two minutes of the end of an outage.
MAX_CONTACTS = 64  # Former neighbours and members that a root keeps dialling.
MAX_DIALS = 16  # Dials under way at once.

# Waves and jobs
MAX_WAVES = 64  # Of one kind, open at one peer at once. Further ones are given up, and their askers try again.
MAX_WAITING_QUESTIONS = 64  # Different ones of one kind, from the users of one peer. Like ones count once.
ASK_SECONDS = 10.0  # A user's question is asked again until then, which is longer than a tree takes to heal.
WAVE_SECONDS = 60.0  # With no bytes arriving, beyond the time to notice a dead link. A slow job needs it.
MICROCLUSTERS_SECONDS = 50.0  # A question waits this long for the kernels to compile: less than a wave lasts.
WAVES_IN_MIND = 1024  # Ids kept so that a peer that moves in mid-wave answers once.
INLINE_WORK = 1 << 22  # Arithmetic steps, a few milliseconds' worth. More becomes a job on the worker thread.

# Drift
MAX_BASELINE_BYTES = 16 * MIB  # Of its file: twice that of the most clusters and fields.
BASELINES_IN_MIND = 256  # That have been in force, so that a peer's old file is not taken for a new one.
MAX_LISTED = 1000  # Sites or examples in one answer, which every link on the way carries.

# News and notices
MAX_ROLL = 1 << 16  # Names of the peers below one. The longest still fit a frame.
MAX_POSTINGS = 2000  # Sites in trouble and peers that have left. Every peer keeps them, and every link carries them.
MAX_TOLD = 4000  # Subjects whose last notice is remembered. Each new link carries them.
MAX_NOTIFY = 16  # Addresses at one peer. Each has a queue of its own.
MAX_CHANNELS = 256  # Different addresses in a tree. Any further one gets its notices from each peer that has it.
MAX_QUEUED_NOTICES = 100  # For one address. People would not read more, so the oldest are dropped.
NOTICE_SECONDS = 10.0  # For a webhook to answer.

# Commands
MAX_DEMO_PEERS = 256  # Each is a process of its own.
MAX_SIMULATED_PEERS = 10_000  # Forming their tree takes minutes.
MAX_GENERATED_VALUES = 1 << 28  # In a simulated workload: 2 GiB, which the truth holds a second time.
