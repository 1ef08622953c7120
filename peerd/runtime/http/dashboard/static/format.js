// Numbers, sizes and times for people.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n < 1e5 ? Math.round(n).toLocaleString("en") : compact.format(n));

export const plural = (n, noun) => `${count(n)} ${noun}${Math.round(n) === 1 ? "" : "s"}`;

// With the digits that tell apart values `grain` apart, so that timestamps and coordinates keep theirs.
export function number(value, grain = Math.abs(value) / 100) {
  if (!value && !grain) return "0";
  const places = Math.ceil(-Math.log10(grain || Math.abs(value) / 1e4) - 1e-9);
  if (places > 8 || Math.abs(value) >= 1e15) {
    const digits = Math.floor(Math.log10(Math.abs(value))) + places;
    return value ? value.toExponential(Math.min(Math.max(digits, 0), 15)) : "0";
  }
  const digits = Math.max(places, 0);
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  return value.toLocaleString("en", options).replace("-", "−");
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);

export const percent = (share) => `${+(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1) * 1.0005) / 3), 5);
  return `${Number((n / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(Math.max(seconds, 0) / size)}\u00a0${unit}`;
}

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? "" : `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  return day + date.toLocaleTimeString("en-GB");
}
