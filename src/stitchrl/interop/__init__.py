"""The calls that users of other projects already have, so that their scripts run after changing an import."""
