"""Config parsing and validation, from YAML to a frozen `Scenario`."""
