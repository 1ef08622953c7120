"""TLS over sockets that peerd reads itself, and the certificates of ingest and HTTP."""
