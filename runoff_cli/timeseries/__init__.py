"""Time steps, regular calendars and resampling."""
