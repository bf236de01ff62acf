"""The version of gen9sim. setup.cfg reads it from here."""

VERSION = "0.1.0"
