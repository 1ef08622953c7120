"""A peer's settings, checked one by one and against each other. A `Config` that exists is safe to run."""

from collections import Counter
from dataclasses import replace
from typing import Any

from peerd import limits
from peerd.config.options import Options
from peerd.core.drift.baseline import Baseline
from peerd.core.settings import Settings
from peerd.errors import ConfigError
from peerd.model import Parameters
from peerd.points.schema import Schema, default_fields, listing
from peerd.runtime.address import UNIX, Address
from peerd.runtime.ingest.topics import FIELD, Subscription
from peerd.runtime.notices.addresses import channel

FIELD_TOPIC_HOLD = 60.0  # With a topic for each field, no message is a point by itself, so `hold` has this default.


class Config(Options):
    """
    >>> config = Config(fields="temperature,humidity", k=3, tau="250ms", join=["localhost"])
    >>> config.fields, config.tau, config.join
    (('temperature', 'humidity'), 0.25, ('localhost:7400',))
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._check_fields()
        self._check_records()
        self._check_sizes()
        self._check_tree()
        self._check_exposure()

    @property
    def field_names(self) -> tuple[str, ...]:
        return self.fields or default_fields(self.dim or 0)

    @property
    def seeds(self) -> tuple[str, ...]:
        """The addresses that this peer was told to dial."""
        return (self.parent,) if self.parent else self.join

    @property
    def doors_with_a_clear_token(self) -> list[str]:
        return list(self._exposed_doors) if self.token_file and not self.tls_cert_file else []

    @property
    def _exposed_doors(self) -> dict[str, str]:
        """The addresses of ingest and HTTP that other machines may reach, by their settings."""
        doors = {"ingest": None if str(self.ingest).startswith(UNIX) else self.ingest, "http": self.http}
        return {setting: address for setting, address in doors.items() if address and _exposed(address)}

    def point_schema(self) -> Schema:
        by_field = len(self.field_names) > 1 and any(FIELD in url for url in self.mqtt)
        hold = self.hold or (FIELD_TOPIC_HOLD if by_field else None)
        return replace(Schema(**self.point_settings()), fields=self.field_names, hold=hold)

    def settings(self, name: str = "peer", address: str | None = None) -> Settings:
        """What the core needs, for a peer that others reach at `address`."""
        return Settings(
            name=self.name or name,
            cluster=self.cluster,
            fields=self.field_names,
            scale=self.scale or None,
            normalize=self.normalize,
            parameters=Parameters(
                self.k, self.tolerance, self.epsilon, self.rule, self.alpha, self.fit, self.outliers, self.standardize
            ),
            window=self.window,
            max_age=self.max_age,
            tau=self.tau,
            bucket=self.bucket,
            sample=self.sample,
            refine=self.refine,
            refresh=self.refresh,
            threshold=self.threshold,
            reference=self.reference or None,
            baseline=self._read_baseline(),
            drift_limit=self.drift_limit,
            address=address,
            join=self.join,
            parent=self.parent,
            tier=self.tier,
            fanout=self.fanout,
            heartbeat=self.heartbeat,
            expect_peers=self.expect_peers,
            transient=self.transient,
            channels=tuple(map(channel, self.notify)),
        )

    def reachable_at(self, bound: Address | None) -> str | None:
        """`Settings.address` for a peer that listens at `bound`."""
        if bound is None:
            return None
        if self.advertise:
            advertised = Address.parse(self.advertise)
            return str(advertised._replace(port=advertised.port or bound.port))
        if bound.loopback and not all(Address.parse(seed).loopback for seed in self.seeds):
            return None
        return f":{bound.port}" if bound.wildcard else str(bound)

    def _read_baseline(self) -> Baseline | None:
        if self.baseline is None:
            return None
        baseline = Baseline.load(self.baseline)
        baseline.check(self.field_names, self.normalize)
        return baseline

    def _check_fields(self) -> None:
        names = self.field_names
        if not names:
            raise ConfigError("say what a point is: --fields NAME,NAME,... or --dim N")
        if self.dim not in (None, len(names)):
            raise ConfigError(f"dim is {self.dim}, but fields has {len(names)} names. Set only one of the two.")
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ConfigError(f"fields: {listing(twice)} stands twice")
        for setting, values in (("scale", self.scale), ("reference", self.reference)):
            if values and len(values) != len(names):
                raise ConfigError(f"{setting}: needs a value for each field ({listing(names)}), and has {len(values)}")
        if strange := sorted(self.bounds.keys() - set(names)):
            raise ConfigError(f"bounds: {strange[0]!r} is not one of the fields ({listing(names)})")
        for name, (low, high) in self.bounds.items():
            if not low <= high:
                raise ConfigError(f"bounds: no value of {name!r} lies from {low:g} to {high:g}")
        if self.standardize and self.scale:
            raise ConfigError("standardize measures scale. Set only one of the two.")
        if self.reference and self.threshold is None:
            raise ConfigError("reference has no effect without threshold. Set both.")

    def _check_records(self) -> None:
        names = [*self.field_names, *filter(None, (self.label_field, self.time_field, self.vector_field))]
        if len(set(names)) < len(names):
            raise ConfigError("fields, label_field, time_field and vector_field must all have different names")
        if self.hold and self.vector_field:
            raise ConfigError("hold has no effect with vector_field, whose value is always a whole point")
        brokers = [Subscription.parse(url).broker for url in self.mqtt]
        if self.mqtt_password_file and not any(broker.user for broker in brokers):
            raise ConfigError("mqtt_password_file needs a user, as in --mqtt mqtts://USER@HOST/TOPIC")
        if self.mqtt_ca_file and not any(broker.secure for broker in brokers):
            raise ConfigError("mqtt_ca_file has no effect without TLS; write the topic as mqtts://HOST/TOPIC")

    def _check_sizes(self) -> None:
        dim = len(self.field_names)
        if dim > limits.MAX_DIM:
            raise ConfigError(f"fields: at most {limits.MAX_DIM} are allowed, not {dim}")
        for setting, count, most in (
            ("k", self.k, limits.MAX_MODEL_VALUES),
            ("window", self.window, limits.MAX_WINDOW_VALUES),
            ("sample", self.sample or 0, limits.MAX_SAMPLE_VALUES),
        ):
            if count * dim > most:
                raise ConfigError(f"{setting}: with {dim} dimensions it must be at most {most // dim}, not {count}")
        if self.sample is not None and self.sample < self.k:
            raise ConfigError(f"sample: must be at least k, which is {self.k}")

    def _check_tree(self) -> None:
        if self.join and self.parent:
            raise ConfigError("join and parent exclude each other. Set only one of the two.")
        if len(self.join) > limits.MAX_JOIN:
            raise ConfigError(f"join: at most {limits.MAX_JOIN} addresses are allowed. A few are enough.")
        if self.advertise and not self.listen:
            raise ConfigError("advertise has no effect when listen is none")

    def _check_exposure(self) -> None:
        dialled = "parent" if self.parent else "join"
        between = [("listen", self.listen), ("advertise", self.advertise), *((dialled, seed) for seed in self.seeds)]
        for setting, address in between:
            if _exposed(address) and not self.key_file:
                raise ConfigError(
                    f"{setting}: {address} is not loopback, so peers need a key.\n"
                    "Make one with `peerd keygen cluster.key`, and give every peer --key-file cluster.key."
                )
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ConfigError("tls_cert_file and tls_key_file go together. Set both; they may name the same file.")
        for setting, address in self._exposed_doors.items():
            if not (self.token_file or self.no_auth):
                raise ConfigError(
                    f"{setting}: {address} is not loopback, so others could reach it.\n"
                    "Set --token-file, or --no-auth if everyone who can reach it is trusted."
                )


def _exposed(address: str | None) -> bool:
    return address is not None and not Address.parse(address).loopback
