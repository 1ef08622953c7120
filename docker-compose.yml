# Five peers on this machine, with the dashboard at http://127.0.0.1:7402. See docs/deploy.md.
#
#   docker compose up --build                      generated streams, a baseline, and one site that drifts
#   docker compose up --build --scale peer=20      a larger tree
#   PEERD_FIELDS=a,b docker compose up --build     no generated data; send your own:
#     curl --data-binary @my.csv 127.0.0.1:7402/points
#     curl 127.0.0.1:7402/centroids
name: peerd

x-container: &container
  image: peerd:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  PEERD_LISTEN: ":7400"
  PEERD_INGEST: ":7401"
  PEERD_HTTP: ":7402"
  PEERD_JOIN: seed,peer
  PEERD_KEY_FILE: /etc/peerd/cluster.key
  PEERD_STATE_DIR: /var/lib/peerd/state
  PEERD_NO_AUTH: "true" # The ports below are published to this machine alone.
  TINI_KILL_PROCESS_GROUP: "1" # The feeder stops with its peer, and so does not report it lost.
  # These come from your shell or from .env, if they are set there.
  PEERD_FIELDS:
  PEERD_DIM:
  PEERD_SCALE:
  PEERD_STANDARDIZE:
  PEERD_MISSING:
  PEERD_BOUNDS:
  PEERD_NORMALIZE:
  PEERD_LABEL_FIELD:
  PEERD_TIME_FIELD:
  PEERD_VECTOR_FIELD:
  PEERD_HOLD:
  PEERD_K:
  PEERD_OUTLIERS:
  PEERD_WINDOW:
  PEERD_MAX_AGE:
  PEERD_TOLERANCE:
  PEERD_EPSILON:
  PEERD_TAU:
  PEERD_BUCKET:
  PEERD_RULE:
  PEERD_ALPHA:
  PEERD_FIT:
  PEERD_SAMPLE:
  PEERD_REFINE:
  PEERD_REFRESH:
  PEERD_THRESHOLD:
  PEERD_REFERENCE:
  PEERD_BASELINE:
  PEERD_DRIFT_LIMIT:
  PEERD_MICROCLUSTERS:
  PEERD_HALF_LIFE:
  PEERD_FANOUT:
  PEERD_HEARTBEAT:
  PEERD_EXPECT_PEERS:
  PEERD_LOG_FORMAT:
  PEERD_LOG_LEVEL:

x-peer: &peer
  <<: *container
  depends_on:
    keygen:
      condition: service_completed_successfully
  # A container's host name is its id, so the names in the tree work with `docker kill`.
  # Generated data has its own cluster name and keeps no state, so it never mixes with yours.
  entrypoint:
    - bash
    - -c
    - |
      export PEERD_NAME=$${PEERD_NAME:-$$HOSTNAME}
      if [ -z "$$PEERD_FIELDS$$PEERD_DIM" ]; then
        export PEERD_FIELDS=x,y PEERD_K=$${PEERD_K:-4} PEERD_CLUSTER=generated PEERD_STATE_DIR=
        # Each feeder has its own mix of the clusters, which the limit must allow for as peers are added.
        export PEERD_DRIFT_LIMIT=$${PEERD_DRIFT_LIMIT:-0.05}
        feed() { peerd feed --generate --period 0 --rate 200 --to "$$PEERD_INGEST" --wait 300 "$$@" >/dev/null; }
        if [ "$$PEERD_NAME" = seed ]; then
          # After 15 s it makes a baseline. It then has other clusters for 45 s of each minute.
          feed --count 3000 && peerd baseline --http "$$PEERD_HTTP" &&
            while feed --count 9000 --seed 1 && feed --count 3000; do :; done &
        else
          feed &
        fi
      fi
      exec peerd run
  healthcheck:
    # Bash asks by itself: starting Python for each check would cost more than the peer does.
    test:
      - CMD
      - bash
      - -c
      - |
        ask() { printf 'GET /readyz HTTP/1.0\r\n\r\n'; }
        if [ -n "$$PEERD_TLS_CERT_FILE" ]; then
          exec 3< <(ask | openssl s_client -quiet -connect 127.0.0.1:7402 2>/dev/null)
        else
          exec 3<>/dev/tcp/127.0.0.1/7402 && ask >&3
        fi
        read -r _ code _ <&3 && [ "$$code" = 200 ]
    interval: 5s
    timeout: 5s
    start_period: 2m

services:
  keygen:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
    entrypoint: [sh, -c, "test -e /etc/peerd/cluster.key || exec peerd keygen /etc/peerd/cluster.key"]
    network_mode: none
    volumes:
      - key:/etc/peerd

  seed:
    <<: *peer
    environment:
      <<: *settings
      PEERD_NAME: seed
      PEERD_TIER: "200" # Not the root, so that you can kill the root and watch from here.
    ports:
      - 127.0.0.1:7401:7401
      - 127.0.0.1:7402:7402
    volumes:
      - key:/etc/peerd:ro
      - state:/var/lib/peerd

  peer:
    <<: *peer
    environment: *settings
    deploy:
      replicas: 4
    volumes:
      - key:/etc/peerd:ro

volumes:
  key:
  state:
