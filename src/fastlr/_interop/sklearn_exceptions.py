"""Version 1 pickles of exceptions look for their classes here."""

from fastlr.sklearn_exceptions import *  # noqa: F403
