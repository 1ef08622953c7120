"""Every setting, with its default and its own limits. Flags, variables and TOML keys are all made from this model."""

import dataclasses
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from peerd import limits
from peerd.config.values import (
    Auto,
    Duration,
    File,
    Host,
    HttpAddress,
    IngestAddress,
    Interval,
    Listed,
    ListenAddress,
    Markers,
    Name,
    Number,
    Off,
    OwnAddress,
    PeerAddress,
    Ranges,
    Receivers,
    Size,
    Topic,
)
from peerd.errors import ConfigError
from peerd.model import Fit, RuleName
from peerd.points.schema import Schema


def setting(default: Any, metavar: str, meaning: str, **bounds: Any) -> Any:
    return Field(default, title=metavar, description=meaning, **bounds)


class ModelOptions(BaseModel):
    """The settings that mean something with no network: `demo`, `simulate` and `calibrate` take them too."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, coerce_numbers_to_str=True, defer_build=True
    )

    fields: Annotated[tuple[Name, ...], Listed] = setting((), "NAME,...", "Names of a point's components.")
    dim: int | None = setting(None, "N", "How many components, if they need no names.", ge=1, le=limits.MAX_DIM)
    scale: Annotated[tuple[Size, ...], Listed] = setting((), "X,...", "A divisor for each field. Default: 1 each.")
    standardize: bool = setting(False, "", "Let the network measure scale from the data.")
    missing: Markers = setting((), "X,...", 'Values that mean "no reading".')
    bounds: Ranges = setting({}, "NAME=LO:HI,...", "Valid ranges. A record outside one is rejected.")
    normalize: bool = setting(False, "", "Scale points to unit length, which gives cosine distance.")
    label_field: Name | None = setting(None, "NAME", "The column or key that says which device a record came from.")
    time_field: Name | None = setting(None, "NAME", "The column or key with a record's time. Late ones are rejected.")
    vector_field: Name | None = setting(None, "NAME", "The column or key whose value is the whole point.")
    hold: Annotated[Interval | None, Off] = setting(
        None, "TIME", "How long a label's last value of a field stands in for one that a record lacks."
    )
    k: int = setting(8, "N", "Centroids. With 0 only the mean is kept.", ge=0, le=limits.MAX_K)
    outliers: float = setting(
        0.01, "X", "The largest share of far points that k-means leaves out.", ge=0, le=limits.MAX_OUTLIERS
    )
    window: int = setting(2000, "N", "Points kept by each peer.", ge=1)
    max_age: Annotated[Interval | None, Off] = setting(None, "TIME", "Points also leave the window at this age.")
    tolerance: Size = setting(0.25, "X", "ε as a share of the model's radius.")
    epsilon: Annotated[Size | None, Off] = setting(None, "X", "ε as a distance in scaled units, in place of tolerance.")
    tau: Interval = setting("1s", "TIME", "How long an alert must last to cause a rebuild.")
    bucket: Interval = setting("100ms", "TIME", "The least gap between reports on a link.")
    rule: RuleName = setting("rootward", "rootward|symmetric", "The rule of the mean and k-means monitors.")
    alpha: float = setting(0.5, "X", "The share of weight that the symmetric rule sends.", gt=0, le=1)
    fit: Fit = setting("overall", "overall|each", "Judge the centroids together, or each by itself.")
    sample: int | None = setting(None, "N", "Points in a sample wave. Default: by k.", ge=1)
    refine: int = setting(4, "N", "The most sums waves in a rebuild.", ge=0, le=1000)
    refresh: Annotated[Duration | None, Auto] = setting(
        "auto", "TIME", "The oldest that a model may get. 0: no limit. `auto` follows the data's pace."
    )
    threshold: Annotated[Size | None, Off] = setting(
        None, "X", "Flag when the global mean is further than this, in scaled units, from the reference."
    )
    reference: Annotated[tuple[Number, ...], Listed] = setting(
        (), "X,...", "The threshold's centre, in your units. Default: the origin."
    )
    baseline: Annotated[File | None, Off] = setting(
        None, "FILE", "A file from `peerd baseline`, put in force when it is new to this peer."
    )
    drift_limit: Annotated[Size | None, Off] = setting(
        None, "X", "The score above which the data counts as drifting. Default: from the baseline."
    )
    fanout: int = setting(8, "N", "Children that a peer takes.", ge=1, le=limits.MAX_FANOUT)
    heartbeat: Annotated[Interval | None, Auto] = setting(
        "auto", "TIME", "Silence on a link before a heartbeat. Three missed close it. `auto` follows the data's pace."
    )

    def __init__(self, **settings: Any) -> None:
        refuse_unknown(settings, type(self))
        for name, value in settings.items():
            if isinstance(value, bool) and type(self).model_fields[name].annotation is not bool:
                raise ConfigError(f"{name}: takes a value, not true or false")  # Pydantic would read 1 or 0.
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ConfigError(_explain(error)) from None

    def point_settings(self) -> dict[str, Any]:
        """Those that say how records become points."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Schema)}

    def given(self) -> dict[str, Any]:
        """The settings that were not left at their defaults."""
        return self.model_dump(exclude_unset=True)


class DemoOptions(ModelOptions):
    """With those that need real peers, which `demo` has."""

    microclusters: bool = setting(False, "", "Keep a ClusTree. Needs the `microclusters` extra.")
    half_life: Interval = setting("1h", "TIME", "How fast micro-clusters forget.")


class Options(DemoOptions):
    name: Name | None = setting(None, "TEXT", "A label for people. Default: the host name and port.")
    cluster: Name = setting("peerd", "TEXT", "Peers of another cluster are refused.")
    listen: Annotated[ListenAddress | None, Off] = setting(
        "127.0.0.1:7400", "ADDRESS", "For other peers. `none` makes a leaf that only dials."
    )
    ingest: Annotated[IngestAddress | None, Off] = setting(
        "127.0.0.1:7401", "ADDRESS", "For points. Also `unix:PATH` or `none`."
    )
    http: Annotated[HttpAddress | None, Off] = setting("127.0.0.1:7402", "ADDRESS", "For HTTP. Also `none`.")
    mqtt: Annotated[tuple[Topic, ...], Listed] = setting(
        (), "URL,...", "Topics to take points from: mqtt[s]://[USER@]HOST[:PORT]/TOPIC. Needs the `mqtt` extra."
    )
    mqtt_password_file: File | None = setting(None, "FILE", "The password of the MQTT user.")
    mqtt_ca_file: File | None = setting(None, "FILE", "Certificates to trust for mqtts. Default: the system's.")
    advertise: Annotated[OwnAddress | None, Off] = setting(
        None, "ADDRESS", "Where other peers can reach this one. Default: from listen."
    )
    join: Annotated[tuple[PeerAddress, ...], Listed] = setting(
        (), "ADDRESS,...", "Any peers, this one among them or not."
    )
    parent: Annotated[PeerAddress | None, Off] = setting(None, "ADDRESS", "The one fixed parent, in place of join.")
    tier: int = setting(100, "N", "Lower tiers sit nearer the root.", ge=0, le=1 << 32)
    expect_peers: Annotated[Annotated[int, Field(ge=1)] | None, Off] = setting(
        None, "N", "With fewer peers, the state is `partial`."
    )
    transient: bool = setting(
        False,
        "",
        "It comes and goes, as a sidecar does: it is left out of expect_peers, and never reported gone.",
    )
    key_file: File | None = setting(None, "FILE", "The cluster key, for TLS between peers. Required off loopback.")
    token_file: File | None = setting(None, "FILE", "A token that ingest and HTTP demand.")
    tls_cert_file: File | None = setting(
        None,
        "FILE",
        "A certificate and its chain, as PEM. Ingest and HTTP then speak only TLS. Renewals are picked up.",
    )
    tls_key_file: File | None = setting(None, "FILE", "That certificate's private key, as PEM with no password.")
    no_auth: bool = setting(False, "", "Open ingest and HTTP off loopback with no token.")
    allow_hosts: Annotated[tuple[Host, ...], Listed] = setting(
        (), "NAME,...", "Further host names that HTTP answers to when it has no token."
    )
    notify: Receivers = setting(
        (), "URL,...", "Where notices go: webhooks, or with the `notify` extra any Apprise address.", repr=False
    )
    notify_after: Duration = setting("1m", "TIME", "How long a state must last to be worth a notice.")
    state_dir: Annotated[File | None, Off] = setting(None, "DIR", "Keeps the window and the models over a restart.")
    checkpoint_interval: Interval = setting("30s", "TIME", "How often the state directory is brought up to date.")
    history: Annotated[Duration | None, Off] = setting(
        "30d", "TIME", "How long past models, scores and events are kept in the state directory."
    )
    log_format: Literal["text", "json"] = setting("text", "text|json", "The form of the log on standard error.")
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", "debug|info|warning|error", "The least severe records to log."
    )


def refuse_unknown(settings: dict[str, Any], model: type[BaseModel] = Options, where: str = "") -> None:
    for name in settings:
        if name not in model.model_fields:
            nearest = get_close_matches(name.lower(), model.model_fields, 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else "`peerd run --help` lists the settings."
            raise ConfigError(f"unknown setting {name!r}{where}. {remedy}")


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    context = first.get("ctx", {})
    if "error" in context:
        problem = str(context["error"])
    elif bound := next((key for key in ("ge", "gt", "le") if key in context), None):
        relation = {"ge": "at least", "gt": "above", "le": "at most"}[bound]
        problem = f"must be {relation} {context[bound]:.12g}, not {first['input']!s:.60}"
    else:
        complaint = first["msg"].removeprefix("Input ").removeprefix("String ").partition(", unable")[0]
        problem = f"{first['input']!r:.60} {complaint}"
    return f"{first['loc'][0]}: {problem}" if first["loc"] else problem
