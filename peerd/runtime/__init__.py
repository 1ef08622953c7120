"""The daemon around the core: sockets, timers, threads and files, on one asyncio loop."""
