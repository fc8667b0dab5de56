"""Column indices of a weather table, which has one row per time step.

Compiled kernels embed these values in their cached machine code.
"""

from runoff_cli.timeseries.steps import MAX_MONTH_DAYS

# RAIN, PET and FLOW are in mm, TEMPERATURE is in °C, COSINE and SINE encode the time of year, and DAYS is the
# length of the step. TEMPERATURE and FLOW are NaN where they are unavailable.
RAIN, PET, TEMPERATURE, COSINE, SINE, DAYS, FLOW = range(7)
# A monthly table may continue with each month's daily pattern, in three blocks with one column per day: the
# fraction of the month's rain, the fraction of its PET, and the anomaly from its mean temperature. The pattern
# contains no totals, so a forecast or a climate scenario can replace a month's weather and keep its pattern.
PATTERN_START = 7
RAIN_FRACTIONS, PET_FRACTIONS, TEMPERATURE_ANOMALIES = (PATTERN_START + MAX_MONTH_DAYS * block for block in range(3))
