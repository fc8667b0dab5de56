"""Inference of the columns that hold the flow and the weather. Names select a column; values can only reject it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import pandas as pd

from runoff_cli.data.cleaning import mask_sentinels, to_standard_unit
from runoff_cli.data.columns import Column, build_common_calendar, find_coarsest_step
from runoff_cli.reading.names import WEATHER_KINDS, ColumnKind, infer_kind, matches_name, tokenize_name

_NUMBERED_GAUGE = r"^(s|rg|poste) \d+( mm)?$|^(g|st|stn|sta|station|gauge|gage|estacion) \d+ mm$"
# Statistics of one variable, from the most to the least representative. "^" stands for a name without a statistic.
_STATISTICS = (r"sum|total|somme", r"mean|avg|average|moy\w*", r"^", r"median", r"cum|cumul\w*|accum\w*")
_DISPERSION = r"min|max|m(in|ax)imum|std\w*|sd|var|variance|spread|\w*(quantile|percentile)|pctl?|(?<=\w )[pq] \d\d"
_LATER_STEP = r"lead|next|tomorrow|ahead|future|forecasts?|fcst?|cent(er|r)ed"
_TRANSFORM = (
    rf"{_LATER_STEP}|lag\w*|prev\w*|yesterday|(?<=\w )t \d+|smooth\w*|roll\w*|moving|ma|antecedent|normals?|"
    r"clim|climatology|annual|week\w*|\d+ (d|days?|m|months?)$(?<!2 m)|\d+ [ap]m"
)
_LIQUID = r"rain\w*|liquid\w*|pluies?|lluvias?|chuvas?|pioggia|regen"
_RADIATION_UNIT = r"(m?j|w) c?m 2"  # Q also denotes global radiation
_PET_PREFERENCE = (r"^(?!.*\bera 5\b).*", r"fao|penman|et 0|eto|ref\w*", r"pet|etp|pot\w*")
MIN_WET_STEPS = 24  # sample size for any test on a column's values
MAX_DEPTH_RATIO = 2.5  # between the totals of two gauges of one catchment
MAX_LAG = 3
# Beyond sampling error: of two gauges at any lag over lag 0, and of one's lag-1 autocorrelation over the other's.
MAX_EXCESS_CORRELATION = 0.25
MAX_SNOWFALL_AUTOCORRELATION = 0.85  # at lag 1; that of a daily snowpack is higher
CLIP_QUANTILE = 0.995  # depths are clipped here, so that one outlier cannot decide a test


def infer_target(columns: Mapping[str, Column]) -> str | None:
    """Infer the flow column.

    Parameters
    ----------
    columns
        The candidate columns by name.

    Returns
    -------
    str or None
        The only non-empty column named as flow or, without any, the only column that is not a flag. None if ambiguous.
    """
    columns = {name: column for name, column in columns.items() if not matches_name(column.label, _RADIATION_UNIT)}
    candidates = [name for name in columns if infer_kind(name) == "flow" and len(columns[name].finite_values)]
    candidates = candidates or [name for name in columns if infer_kind(columns[name].label) == "flow"]  # by its unit
    candidates = candidates or [name for name in columns if infer_kind(name) != "flag"]
    return candidates[0] if len(candidates) == 1 else None


def is_weather_name(name: str) -> bool:
    """Return whether a name indicates the weather of its own or an earlier step.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        True for rain, snow, air temperature, PET, humidity, wind, radiation and air pressure.
    """
    is_later = matches_name(name, _LATER_STEP) or re.search(r"t ?\+ ?\d", name)
    return infer_kind(name) in WEATHER_KINDS and not is_later


def find_columns_by_kind(kind: ColumnKind, columns: Collection[str]) -> list[str]:
    """Find the columns whose names indicate `kind`.

    Parameters
    ----------
    kind
        The kind of variable, such as "rain".
    columns
        The column names.

    Returns
    -------
    list of str
        The matching names, in order. Of several statistics of one variable, only the most representative is included.
    """
    variables: dict[str, dict[str, int]] = defaultdict(dict)
    for name in columns:
        if infer_kind(name) == kind and (kind in ("tmin", "tmax") or not matches_name(name, _DISPERSION)):
            ranks = [rank for rank, pattern in enumerate(_STATISTICS) if pattern != "^" and matches_name(name, pattern)]
            variable = re.sub(rf"\b({'|'.join(_STATISTICS)}|mm|day|month)\b| ", "", tokenize_name(name))
            variables[variable][name] = max(ranks, default=_STATISTICS.index("^"))
    selected = {name for ranks in variables.values() for name in ranks if ranks[name] == min(ranks.values())}
    return [name for name in columns if name in selected]


def infer_role_columns(names: Sequence[str], target: str | None, gauges: Sequence[str]) -> dict[str, list[str]]:
    """Infer the columns of each weather role from their names.

    Parameters
    ----------
    names
        The names of the candidate columns.
    target
        The flow column. If it is a numbered gauge, such as S1, the other numbered gauges are not rain.
    gauges
        The declared rain gauges, if any.

    Returns
    -------
    dict
        The columns of `precipitation`, `snowfall`, `pet` and `temperature`. There is no snowfall beside a total.
    """

    def select_columns(kind: ColumnKind) -> list[str]:
        matches = find_columns_by_kind(kind, names)
        return [name for name in matches if not matches_name(name, _TRANSFORM)] or matches

    rain, snowfall = select_columns("rain"), select_columns("snow")
    totals = [name for name in rain if not matches_name(name, _LIQUID)]
    stems = {name: re.sub(rf"\b({_LIQUID}|prec\w*|prcp)\b| ", "", tokenize_name(name)) for name in rain}
    rain = [name for name in rain if name in totals or not any(snowfall or stems[n] == stems[name] for n in totals)]
    numbered = [name for name in names if matches_name(name, _NUMBERED_GAUGE)]
    are_numbered_rain = len(numbered) > 1 and not matches_name(target or "", _NUMBERED_GAUGE)
    gauges = gauges or rain or (numbered if are_numbered_rain else [])
    pet = sorted(select_columns("pet"), key=lambda name: [not matches_name(name, term) for term in _PET_PREFERENCE])
    means, extremes = select_columns("temperature"), select_columns("tmin")[:1] + select_columns("tmax")[:1]
    uses_extremes = len(extremes) == 2 and all(matches_name(name, _TRANSFORM) for name in means)
    return {
        "precipitation": list(gauges),
        "snowfall": snowfall if gauges and all(matches_name(name, _LIQUID) for name in gauges) else [],
        "pet": pet[:1],
        "temperature": extremes if uses_extremes else means[:1],
    }


def check_gauges(gauges: Sequence[Column], units: Mapping[str, str]) -> Iterator[str]:
    """Check that inferred rain columns behave as gauges of one catchment, unlike a lag, a running sum or a flag.

    Parameters
    ----------
    gauges
        The columns.
    units
        `data.units`, by column.

    Yields
    ------
    str
        An error message for each column that differs from the first.
    """
    table = _build_depth_table(gauges, units) if len(gauges) > 1 else pd.DataFrame()
    for name in table.columns[1:]:
        pair = table[[table.columns[0], name]].dropna().reindex(table.index)
        if (pair > 0).sum().max() < MIN_WET_STEPS:
            continue
        pair = pair.clip(0, pair.where(pair > 0).quantile(CLIP_QUANTILE), axis=1)
        shifts = pd.concat([pair.shift(lag) for lag in range(MAX_LAG + 1)], axis=1).corr().to_numpy()
        lag_gain = max(*shifts[0, 1::2], *shifts[1, ::2]) - shifts[0, 1]
        excess = max(lag_gain, abs(shifts[0, 2] - shifts[1, 3])) - 3 / pair[name].count() ** 0.5
        if excess > MAX_EXCESS_CORRELATION or pair.sum().max() > MAX_DEPTH_RATIO * pair.sum().min():
            cause = f'"{gauges[0].name}" and "{name}" are both named as rain, but differ in depth or timing'
            yield f"{gauges[0].paths[0]}: {cause}. Name the gauges in data.precipitation, or each with --precipitation."


def check_snowfall(
    snowfall: Sequence[Column], gauge: Column, units: Mapping[str, str], *, is_declared: bool
) -> Iterator[str]:
    """Check that a snowfall column is a water equivalent that the rain does not include.

    Parameters
    ----------
    snowfall
        The columns that are named as snowfall. There is at least one.
    gauge
        A rain column.
    units
        `data.units`, by column.
    is_declared
        Whether the user named the column. Only its unit is then checked.

    Yields
    ------
    str
        At most one error message.
    """
    column = snowfall[0]
    snow, rain = (pd.Series(values) for values in _build_depth_table([column, gauge], units).fillna(0).to_numpy().T)
    is_depth = matches_name(column.label, r"cm|in|inch\w*") and not matches_name(column.label, r"water|equiv\w*|we")
    is_included = (snow > 0).any() and not (snow > rain).any()
    is_snowpack = pd.concat([snow, snow.shift()], axis=1).corr().to_numpy()[0, 1] > MAX_SNOWFALL_AUTOCORRELATION
    if (is_depth and column.name not in units) or (not is_declared and (snowfall[1:] or is_included or is_snowpack)):
        yield (
            f'{column.paths[0]}: "{column.name}" may be a depth of snow, or a part of the total. To add it to the '
            "rain, name it in data.snowfall or --snowfall, and its unit as water in data.units or --units (1 cm "
            'of fresh snow is about 1 mm). Otherwise set data.snowfall or --snowfall to "".'
        )


def _build_depth_table(columns: Sequence[Column], units: Mapping[str, str]) -> pd.DataFrame:
    """Return the totals of `columns` in mm, at their coarsest step."""
    step = find_coarsest_step(columns)
    dates = build_common_calendar(columns, step)
    depths = (to_standard_unit(mask_sentinels(c, "rain"), "rain", declared_unit=units.get(c.name)) for c in columns)
    return pd.DataFrame({column.name: column.resample_values(dates, step, is_summed=True) for column in depths})
